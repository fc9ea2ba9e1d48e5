/** The rating bar: one key scores the instance in focus and leads to the next unrated one. */

import { all, on, onContent } from "../dom.js";
import { field, request, root, send } from "../requests.js";
import { stored } from "../storage.js";
import "./back.js";

/** @typedef {{annotation_id: string, span_id: string, author: string, text: string}} Rating */

const [rating] = all("#rating");
if (rating) start(rating);

/** @param {HTMLElement} bar */
function start(bar) {
  const { run = "", instance = "", keyOfModule: key = "", version = "", name = "" } = bar.dataset;
  const queue = new URLSearchParams({ key, version, name, after: instance });
  const moveOn = () => location.assign(`${root}rate?${queue}`);
  let isSaving = false;

  /**
   * This reader's earlier rating. It is asked for, since Back may show a stale copy of the page.
   * @returns {Promise<Rating | undefined>}
   */
  async function findOwn() {
    const wanted = new URLSearchParams({ run_id: run, name, source: "person" });
    const response = await request(bar, "GET", `annotations?${wanted}`);
    /** @type {Rating[]} */
    const ratings = response?.ok ? (await response.json()).annotations : [];
    const here = ratings.filter((one) => one.span_id === instance);
    const own =
      here.find((one) => one.author === stored("author")) ??
      here.find((one) => stored("rated").includes(one.annotation_id));
    if (own) field(bar, "text").value ||= own.text;
    return own;
  }

  /** @param {number} score */
  async function save(score) {
    const earlier = await own;
    const author = stored("author", field(bar, "author").value.trim());
    const values = { name, score, author, source: "person", text: field(bar, "text").value };
    if (earlier) {
      const id = encodeURIComponent(earlier.annotation_id);
      return send(bar, "PATCH", `runs/${run}/annotations/${id}?wait=false`, values);
    }
    const annotations = [{ run_id: run, inst_id: instance, ...values }];
    const response = await request(bar, "POST", "annotations?wait=false", { annotations });
    if (!response?.ok) return false;
    // By these a rating is known as this reader's, even after they fill in their name.
    const [saved] = (await response.json()).annotations;
    stored("rated", [saved.annotation_id, ...stored("rated").split(" ")].slice(0, 1000).join(" "));
    return true;
  }

  async function showProgress() {
    const response = await fetch(`${root}api/annotations/unrated?${queue}`).catch(() => null);
    if (!response?.ok) return;
    const { rated, instances } = await response.json();
    Object.assign(all("progress", bar)[0], { max: instances || 1, value: rated });
    all("[data-count]", bar)[0].textContent = (bar.dataset.progress ?? "")
      .replace("%1", rated.toLocaleString())
      .replace("%2", instances.toLocaleString());
  }

  /**
   * @param {number} score
   * @param {HTMLElement} control
   */
  async function rate(score, control) {
    if (isSaving) return;
    isSaving = true;
    control.setAttribute("aria-busy", "true");
    if (await save(score)) return moveOn();
    isSaving = false;
    control.removeAttribute("aria-busy");
  }

  on("click", "#rating [data-score]", (button) => rate(Number(button.dataset.score), button));

  on("click", "#rating [data-move=skip]", moveOn);

  on("keydown", "#rating input", (input, event) => {
    const leaves = event.key === "Escape" || (event.key === "Enter" && !input.closest("form"));
    if (leaves && !event.isComposing) input.blur();
  });

  on("change", "#rating [name=scale]", async () => {
    const [minimum, maximum] = field(bar, "scale").value.split("-").map(Number);
    isSaving = true;
    if (
      await send(bar, "PUT", "scores", { name, project: bar.dataset.project, minimum, maximum })
    ) {
      location.reload();
    }
    isSaving = false;
  });

  on("submit", "#rating .rating-scores", (form, event) => {
    event.preventDefault();
    rate(field(form, "score").valueAsNumber, form);
  });

  on("change", "#rating [name=author]", () => stored("author", field(bar, "author").value.trim()));

  on("change", "#rating :is([name=name], [name=defined])", (control) => {
    const address = new URL(location.href);
    const { value } = /** @type {HTMLInputElement} */ (control);
    address.searchParams.set("rate", value.trim() || name);
    isSaving = true;
    location.replace(address);
  });

  // The bar belongs to one instance, and the reader may move the focus to another.
  onContent(() => {
    const top = all("#board > [data-box]")[0];
    if (top && top.dataset.box !== instance) location.reload();
  });

  // A page from the browser's memory would lack the rating that was just given on it.
  addEventListener("pageshow", (event) => event.persisted && location.reload());

  field(bar, "author").value = stored("author");
  const own = findOwn();
  showProgress();
}
