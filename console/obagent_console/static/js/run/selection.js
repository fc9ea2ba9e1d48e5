/** The selected box, and the keys that move it. This much also works in an exported file. */

import { all, isPlainClick, on, onContent } from "../dom.js";
import { bindKey } from "../keys.js";

let selectedId = all("#run")[0].dataset.selected ?? "";

/** A page with a server behind it replaces these. */
export const selectionHooks = {
  /** @type {(id: string) => void} */
  onSelect: () => {},
  /** @type {(id: string, link?: HTMLElement) => Promise<unknown> | undefined} */
  load: () => undefined,
  /** @type {(link?: HTMLElement) => void} */
  afterReveal: () => {},
};

/** What the ids of boxes begin with, in each view. */
const ID_PREFIXES = new Map([
  ["board", "box"],
  ["conversation", "said"],
  ["timeline", "lane"],
]);

function currentView() {
  return all("#run")[0].dataset.showing ?? "board";
}

/** @param {string} id */
function boxInView(id) {
  return document.getElementById(`${ID_PREFIXES.get(currentView())}-${id}`);
}

export function selectedBox() {
  return boxInView(selectedId);
}

/**
 * False where a link leads from another view to the board.
 * @param {string} id
 * @param {HTMLElement} [link]
 */
export function isInThisView(id, link) {
  if (currentView() !== "conversation") return currentView() === "board";
  return boxInView(id) !== null && !link?.matches("[data-to-board], .hit");
}

function markSelection() {
  for (const element of all("[data-box][aria-current], [data-select][aria-current]")) {
    element.removeAttribute("aria-current");
  }
  for (const kind of ["entry", "hit", ...ID_PREFIXES.values()]) {
    document.getElementById(`${kind}-${selectedId}`)?.setAttribute("aria-current", "true");
  }
}

/** @param {HTMLElement} box */
function headOf(box) {
  return all(":scope > summary", box)[0] ?? box;
}

/** @param {HTMLElement} box */
function beginsAboveScreen(box) {
  return box.getBoundingClientRect().top < parseFloat(getComputedStyle(box).scrollMarginTop);
}

/** Centres the selection in the outline, if it is out of view there. */
function keepEntryInView() {
  const [rows] = all("#outline");
  const current = rows?.querySelector("[aria-current]");
  if (!current) return;
  const entry = current.getBoundingClientRect();
  const { top, bottom } = rows.getBoundingClientRect();
  const visibleBottom = Math.min(bottom, innerHeight);
  if (entry.top < top || entry.bottom > visibleBottom) {
    rows.scrollTop += entry.top - (top + visibleBottom) / 2;
    // While the run's header shows, the outline's last rows are below the screen.
    current.scrollIntoView({ block: "nearest" });
  }
}

/** @param {string} id */
function select(id) {
  selectedId = id;
  selectionHooks.onSelect(id);
  markSelection();
  keepEntryInView();
}

/** Opens the way to the selection, and brings it into view. */
export function reveal() {
  const box = selectedBox();
  if (!box) return;
  for (
    let step = box.closest("details");
    step;
    step = step.parentElement?.closest("details") ?? null
  ) {
    step.open = true;
  }
  if (beginsAboveScreen(box) || box.getBoundingClientRect().top > innerHeight * 0.45) {
    box.scrollIntoView({ block: "start" });
  }
  headOf(box).focus({ preventScroll: true });
  keepEntryInView();
}

/**
 * @param {string} id
 * @param {HTMLElement} [link]
 */
export async function goTo(id, link) {
  select(id);
  await selectionHooks.load(id, link);
  if (id !== selectedId) return;
  reveal();
  selectionHooks.afterReveal(link);
}

/** @param {HTMLElement | null | undefined} box */
function moveTo(box) {
  if (!box) return;
  select(box.dataset.box ?? box.dataset.select ?? "");
  headOf(box).focus({ preventScroll: true });
  // A head that sticks to the top counts as in view, however far above its box begins.
  if (beginsAboveScreen(box)) box.scrollIntoView({ block: "start" });
  else headOf(box).scrollIntoView({ block: "nearest" });
}

function visibleBoxes() {
  return all(`:is([data-box], .lane)[id^=${ID_PREFIXES.get(currentView())}-]`).filter(
    (box) => !box.parentElement?.closest("details:not([open])"),
  );
}

/** @param {number} step */
function moveBy(step) {
  const boxes = visibleBoxes();
  const index = boxes.indexOf(/** @type {HTMLElement} */ (selectedBox()));
  moveTo(boxes[Math.max(index + step, 0)]);
}

on("click", "[data-select]", (link, event) => {
  if (!isPlainClick(event)) return;
  event.preventDefault();
  goTo(link.dataset.select ?? "", link);
});

on("click", "[data-failures]", (link, event) => {
  if (!isPlainClick(event)) return;
  event.preventDefault();
  const ids = (link.dataset.failures ?? "").split(" ");
  goTo(ids[(ids.indexOf(selectedId) + 1) % ids.length], link);
});

on("click", "[data-box] > summary", (head) => {
  select(head.parentElement?.dataset.box ?? "");
  // A head that stuck to the top would leave the screen as its box closes.
  requestAnimationFrame(() => head.scrollIntoView({ block: "nearest" }));
});

on("click", "[data-fold]", (button) => {
  const open = button.dataset.fold === "open";
  const boxes = open
    ? visibleBoxes().filter((box) => box.matches("details:not(.wrapper, [open])"))
    : all(".wrapper, .use, .box .box");
  for (const box of open ? boxes.slice(0, 100) : boxes) box.toggleAttribute("open", open);
});

bindKey("j", () => moveBy(1));
bindKey("k", () => moveBy(-1));
bindKey("u", () => {
  const box = selectedBox();
  const caller = boxInView(box?.dataset.caller ?? "") ?? box?.parentElement?.closest("[data-box]");
  if (caller instanceof HTMLElement) moveTo(caller);
  else all("[data-action=caller]")[0]?.click();
});

onContent(markSelection);
