/** What only an exported file does: it switches views, and has each message once. */

import { all, contentChanged, on } from "../dom.js";
import { payloadSource } from "./copying.js";
import { goTo, isInThisView, reveal, selectionHooks } from "./selection.js";

const shared = new Map(
  all("template[data-number]").map((item) => [
    `${item.dataset.number} ${item.dataset.scope}`,
    /** @type {HTMLTemplateElement} */ (item).content,
  ]),
);

/** @param {string} ranges Such as `0-4,7`. */
function* numbersIn(ranges) {
  for (const range of ranges.split(",").filter(Boolean)) {
    const [first, last = first] = range.split("-").map(Number);
    for (let number = first; number <= last; number++) yield number;
  }
}

on("toggle", ".fold[open]", (fold) => {
  for (const gap of all(":scope > .stack > .messages > [data-shared]", fold)) {
    for (const number of numbersIn(gap.dataset.shared ?? "")) {
      gap.before(shared.get(`${number} ${gap.dataset.scope}`)?.cloneNode(true) ?? "");
    }
    gap.remove();
  }
  contentChanged();
});

payloadSource.texts = async (scope, numbers) => {
  const texts = JSON.parse(all("#payloads")[0].dataset.texts ?? "{}");
  return [...numbersIn(numbers)].map((number) => texts[`${number} ${scope}`] ?? "null");
};

/** @param {string} view */
function showView(view) {
  all("#run")[0].dataset.showing = view;
  for (const link of all("[data-view]")) {
    link.ariaCurrent = link.dataset.view === view ? "true" : null;
  }
}

on("click", "[data-view]", (link, event) => {
  event.preventDefault();
  showView(link.dataset.view ?? "board");
  reveal();
});

selectionHooks.load = (id, link) => {
  if (!isInThisView(id, link)) showView("board");
  return undefined;
};

if (location.hash.startsWith("#box-")) goTo(location.hash.slice("#box-".length));
else if (["#conversation", "#timeline"].includes(location.hash)) showView(location.hash.slice(1));
