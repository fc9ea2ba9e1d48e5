/**
 * Keyboard shortcuts. `data-key="f"` or `data-key="g r"` clicks a control, or focuses a field.
 * `j` and `k` walk the rows of a table, unless the page binds them.
 */

import { all, on } from "./dom.js";

/** @type {Map<string, () => void>} */
const bindings = new Map();
let keyPrefix = "";

/**
 * @param {string} key
 * @param {() => void} action
 */
export function bindKey(key, action) {
  bindings.set(key, action);
}

/** @param {number} step */
function focusRow(step) {
  const links = all(".row-link").filter((link) => link.checkVisibility());
  const index = links.findIndex((link) => link.closest("tr, li")?.matches(":focus-within"));
  links[Math.max(0, Math.min(links.length - 1, index + step))]?.focus();
}

bindKey("j", () => focusRow(1));
bindKey("k", () => focusRow(-1));

on("keydown", "html", (_, event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  const isTyping =
    target.matches("input:not([type=checkbox], [type=radio]), textarea, select") ||
    event.isComposing;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (isTyping || hasModifier || document.querySelector("dialog[open]")) return;

  const key = keyPrefix + event.key;
  keyPrefix = key === "g" ? "g " : "";
  const control = all("[data-key]").find((element) => element.dataset.key === key);
  // A key that is held down would rate or skip instance after instance unseen.
  if (event.repeat && control?.closest("#rating, #blind-rating")) return;
  if (control?.matches("input, textarea")) control.focus();
  else if (control) control.click();
  else if (bindings.has(key)) bindings.get(key)?.();
  else return;
  event.preventDefault();
});

on("click", "[data-dialog]", (button) => {
  const dialog = document.getElementById(button.dataset.dialog ?? "");
  if (dialog instanceof HTMLDialogElement) dialog.showModal();
});
