/** The rating bar: one key scores the instance in focus and leads to the next unrated one. */

import { all, on, onContent } from "../dom.js";
import "./back.js";
import { field, kept, root, runId, send } from "./requests.js";

const [rating] = all("#rating");
if (rating) start(rating);

/** @param {HTMLElement} bar */
function start(bar) {
  const { instance = "", keyOfModule: key = "", version = "", name = "" } = bar.dataset;
  const queue = new URLSearchParams({ key, version, name, after: instance });
  const moveOn = () => location.assign(`${root}rate?${queue}`);
  let isSaving = false;

  /** @param {string} scale */
  function showScale(scale) {
    field(bar, "scale").value = scale;
    for (const group of all("[data-scale]", bar)) {
      group.hidden = group.dataset.scale !== scale;
      for (const button of all("[data-score]", group)) {
        button.dataset.key = group.hidden ? "" : button.dataset.score;
      }
    }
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

  on("click", "#rating [data-score]", async (button) => {
    if (isSaving) return;
    isSaving = true;
    button.setAttribute("aria-busy", "true");
    const author = kept("author", field(bar, "author").value.trim());
    const said = { name, score: Number(button.dataset.score), text: field(bar, "text").value };
    const annotations = [{ run_id: runId, inst_id: instance, source: "person", author, ...said }];
    if (await send(bar, "POST", "annotations", { annotations })) return moveOn();
    isSaving = false;
    button.removeAttribute("aria-busy");
  });

  // A key that is held down would rate instance after instance unseen.
  addEventListener(
    "keydown",
    (event) => {
      if (event.repeat && /^\d$/.test(event.key)) event.stopPropagation();
    },
    { capture: true },
  );

  on("click", "#rating [data-move=skip]", moveOn);

  on("keydown", "#rating input", (input, event) => {
    if (["Enter", "Escape"].includes(event.key) && !event.isComposing) input.blur();
  });

  on("change", "#rating [name=scale]", (select) => {
    showScale(kept(`scale.${name}`, field(bar, "scale").value));
    select.blur();
  });

  on("change", "#rating [name=author]", () => kept("author", field(bar, "author").value.trim()));

  on("change", "#rating [name=name]", () => {
    const address = new URL(location.href);
    address.searchParams.set("rate", field(bar, "name").value.trim() || name);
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

  field(bar, "author").value = kept("author");
  // Rating again replaces the annotation, and must not wipe its reason.
  for (const button of all("#board > .box > .card > .card-notes [data-edit-annotation]")) {
    const said = JSON.parse(button.dataset.editAnnotation ?? "{}");
    const isOwn = said.source === "person" && said.author === kept("author");
    if (isOwn && said.name === name) field(bar, "text").value = said.text;
  }
  showScale(kept(`scale.${name}`) || "binary");
  showProgress();
}
