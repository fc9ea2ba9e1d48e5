/** A judge's form, and the blind rating that checks a judge. */

import { all, on } from "./dom.js";
import { field, request, root, send } from "./requests.js";
import { stored } from "./storage.js";
import "./annotations/back.js";

/** @typedef {Record<"run_id" | "inst_id" | "problem" | "reason" | "input" | "output", string> & {score: number | null}} Tried */

const TEXTS = ["module_key", "name", "model", "rubric", "environment", "tag"];

const seesBoxes = () => /** @type {HTMLInputElement[]} */ (all("#judge [name=sees]"));

on("click", "[data-starter]", (button) => {
  const [form] = all("#judge");
  const { starter = "", rubric = "", sees = "" } = button.dataset;
  field(form, "rubric").value = rubric;
  field(form, "name").value ||= starter;
  for (const box of seesBoxes()) box.checked = sees.split(" ").includes(box.value);
});

on("submit", "#judge", async (form, event) => {
  event.preventDefault();
  const button = /** @type {HTMLButtonElement} */ (/** @type {SubmitEvent} */ (event).submitter);
  if (button.hasAttribute("aria-busy")) return;
  const judge = {
    ...Object.fromEntries(TEXTS.map((name) => [name, field(form, name).value])),
    sees: seesBoxes().flatMap((box) => (box.checked ? [box.value] : [])),
    sample: field(form, "sample").valueAsNumber / 100,
    daily_calls: field(form, "daily_calls").valueAsNumber,
    daily_usd: field(form, "daily_usd").valueAsNumber || null,
    is_on: field(form, "is_on").checked,
  };
  button.setAttribute("aria-busy", "true");
  if (button.value === "try") {
    const response = await request(form, "POST", "judges/try", judge);
    if (response?.ok) showTried((await response.json()).judgements);
  } else if (await send(form, "PUT", "judges", judge)) {
    location.assign(`${root}judge?${identity(form)}`);
  }
  button.removeAttribute("aria-busy");
});

on("click", "#judge [data-delete]", async (button) => {
  const [form] = all("#judge");
  if (confirm(button.dataset.delete) && (await send(form, "DELETE", `judges?${identity(form)}`))) {
    location.assign(`${root}judges`);
  }
});

/** @param {HTMLElement} form */
function identity(form) {
  const [key, name] = ["module_key", "name"].map((one) => field(form, one).value.trim());
  return new URLSearchParams({ key, name });
}

/** @param {Tried[]} judgements */
function showTried(judgements) {
  const [panel] = all("#tried");
  const template = /** @type {HTMLTemplateElement} */ (all("template", panel)[0]);
  const rows = judgements.map((one) => {
    const row = /** @type {HTMLElement} */ (template.content.children[0].cloneNode(true));
    const link = /** @type {HTMLAnchorElement} */ (all("a", row)[0]);
    link.setAttribute("href", `${link.getAttribute("href")}${one.run_id}?select=${one.inst_id}`);
    link.textContent = one.problem || String(one.score);
    link.classList.add(one.problem ? "warn" : one.score ? "good" : "bad");
    all(".reason", row).forEach((cell, at) => {
      cell.textContent = [one.input, one.output, one.reason][at];
    });
    return row;
  });
  all("tbody", panel)[0].replaceChildren(...rows);
  panel.hidden = false;
}

const [rating] = all("#blind-rating");
if (rating) startRating(rating);

/** @param {HTMLElement} form */
function startRating(form) {
  const { run: run_id, instance: inst_id, name, next = "" } = form.dataset;
  let isSaving = false;

  /** @param {number} score */
  async function rate(score) {
    if (isSaving) return;
    isSaving = true;
    const author = stored("author", field(form, "author").value.trim());
    const text = field(form, "text").value;
    const annotations = [{ run_id, inst_id, name, score, text, author, source: "person" }];
    if (await send(form, "POST", "annotations?wait=false", { annotations })) location.assign(next);
    else isSaving = false;
  }

  on("click", "[data-score]", (button) => rate(Number(button.dataset.score)));

  on("submit", "#blind-rating", (_form, event) => {
    event.preventDefault();
    if (field(form, "score")) rate(field(form, "score").valueAsNumber);
  });

  on("keydown", "#blind-rating input:not([name=score])", (input, event) => {
    if (["Escape", "Enter"].includes(event.key) && !event.isComposing) input.blur();
  });

  addEventListener("pageshow", () => {
    isSaving = false;
  });

  field(form, "author").value = stored("author");
}
