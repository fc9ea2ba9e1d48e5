/** What only an exported file does: it fills lists of messages from their one copy. */

import { all, contentChanged, on } from "../dom.js";
import { goTo } from "./selection.js";

const shelf = new Map(
  all("template[data-scope]").map((item) => [
    `${item.dataset.number} ${item.dataset.scope}`,
    /** @type {HTMLTemplateElement} */ (item).content,
  ]),
);

on("toggle", ".fold[open]", (fold) => {
  const [list] = all(":scope > .stack > [data-messages]", fold);
  if (!list || list.childElementCount) return;
  for (const range of (list.dataset.messages ?? "").split(",")) {
    const [first, last = first] = range.split("-").map(Number);
    for (let number = first; number <= last; number++) {
      list.append(shelf.get(`${number} ${list.dataset.scope}`)?.cloneNode(true) ?? "");
    }
  }
  contentChanged();
});

if (location.hash.startsWith("#box-")) goTo(location.hash.slice("#box-".length));
