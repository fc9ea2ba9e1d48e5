/** Searches the run as the reader types, and marks the matches on the board. */

import { all, on, onContent, onTyping } from "../dom.js";
import { redraw } from "./redraw.js";
import { selectedBox, selectionHooks } from "./selection.js";

const MAX_MARKS = 1000;
const field = /** @type {HTMLInputElement} */ (all("#query")[0]);

function search() {
  const address = new URL(location.href);
  if (field.value.trim()) address.searchParams.set("q", field.value.trim());
  else address.searchParams.delete("q");
  if (address.href === location.href) return Promise.resolve(true);
  history.replaceState(null, "", address);
  return redraw();
}

function searchedFor() {
  return (new URL(location.href).searchParams.get("q") ?? "").toLowerCase();
}

function markMatches() {
  const query = searchedFor();
  const marks = new Highlight();
  addMatches(marks, all("#board")[0], query);
  CSS.highlights.set("query", marks);
}

/**
 * @param {Highlight} marks
 * @param {HTMLElement} root
 * @param {string} query
 */
function addMatches(marks, root, query) {
  const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (query && marks.size < MAX_MARKS && texts.nextNode()) {
    const node = texts.currentNode;
    const text = (node.nodeValue ?? "").toLowerCase();
    // A few letters change their length with their case, which would shift every mark.
    if (text.length !== node.nodeValue?.length) continue;
    let at = text.indexOf(query);
    for (; at >= 0 && marks.size < MAX_MARKS; at = text.indexOf(query, at + query.length)) {
      const range = new Range();
      range.setStart(node, at);
      range.setEnd(node, at + query.length);
      marks.add(range);
    }
  }
}

// A box can be many screens long, so a hit leads on to the match itself.
selectionHooks.afterReveal = (link) => {
  if (!link?.matches(".hit")) return;
  const box = selectedBox();
  if (!box) return;
  // Looked for anew, since the board's marks may have run out before this box.
  const found = new Highlight();
  addMatches(found, box, searchedFor());
  const marks = /** @type {Range[]} */ ([...found]);
  const own = marks.filter(({ startContainer: { parentElement: holder } }) => {
    return holder?.closest("[data-box]") === box && !holder.closest(".box-preview, .gist");
  });
  const isShown = (/** @type {Range} */ mark) =>
    mark.startContainer.parentElement?.checkVisibility() &&
    !mark.startContainer.parentElement.closest(".fold > summary");
  const match = own.find(isShown) ?? own[0];
  let fold = match?.startContainer.parentElement?.closest("details");
  for (; fold; fold = fold.parentElement?.closest("details")) fold.open = true;
  const bottom = match?.getBoundingClientRect().bottom ?? 0;
  if (bottom > innerHeight) scrollBy(0, bottom - innerHeight / 2);
};

onTyping("#query", search);

on("submit", "#search", async (_, event) => {
  event.preventDefault();
  await search();
  all(".hit")[0]?.click();
});

onContent(markMatches);
