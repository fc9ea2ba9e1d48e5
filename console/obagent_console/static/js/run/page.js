/** A run's page with its server: the address follows the selection, and the rest loads on demand. */

import "../annotations/dialogs.js";
import { all, on } from "../dom.js";
import { bindKey } from "../keys.js";
import "./copying.js";
import "./live.js";
import "./raw.js";
import { redraw } from "./redraw.js";
import "./search.js";
import { isInThisView, reveal, selectedBox, selectionHooks } from "./selection.js";

/**
 * @param {string} href
 * @param {string} id
 */
function withSelection(href, id) {
  const address = new URL(href);
  address.searchParams.set("select", id);
  return address.href;
}

selectionHooks.onSelect = (id) => {
  history.replaceState(null, "", withSelection(location.href, id));
  for (const link of /** @type {HTMLAnchorElement[]} */ (all("[data-view]"))) {
    link.href = withSelection(link.href, id);
  }
};

selectionHooks.load = (id, link) => {
  if (link instanceof HTMLAnchorElement && !isInThisView(id, link)) {
    location.assign(withSelection(link.href, id));
    return undefined;
  }
  const box = selectedBox();
  // The server unfolds what hides a match.
  const isReady = box && !box.matches("[data-waiting]") && !link?.matches("[data-folded], .hit");
  return isReady ? undefined : redraw();
};

on("toggle", "details[open][data-waiting]", (details, event) => {
  if (event.target === details) redraw(details.id);
});

on("click", "[data-ask]", (button) => {
  button.setAttribute("aria-busy", "true");
  redraw(button.dataset.ask ?? "");
});

/** @param {string} action */
async function actOnSelection(action) {
  const box = selectedBox() ?? all("[data-box]")[0];
  if (box?.matches("[data-waiting]")) await redraw(box.id);
  const links = box ? all(`[data-action=${action}]`, box) : [];
  links.find((link) => link.closest("[data-box]") === box)?.click();
}

bindKey("o", () => actOnSelection("own-view"));
bindKey("r", () => actOnSelection("raw"));
bindKey("a", () => actOnSelection("annotate"));
bindKey("x", () => actOnSelection("explain"));

history.replaceState(null, "", all("#run")[0].dataset.url);
reveal();
if (selectedBox() && all(".hit[aria-current]").length) selectionHooks.afterReveal(all(".hit")[0]);
