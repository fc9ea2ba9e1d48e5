/** Fetches the rest of a long value, and draws its turn again. */

import { contentChanged, on } from "./dom.js";
import { fetchPage } from "./fetching.js";

/**
 * @param {HTMLElement} control
 * @param {string} key
 */
async function ask(control, key) {
  const address = new URL(location.href);
  address.searchParams.append("ask", key);
  history.replaceState(null, "", address);
  control.ariaBusy = "true";
  const turn = control.closest(".turn");
  const fresh = (await fetchPage(address)).getElementById(turn?.id ?? "");
  // Anything else, such as an error or the sign-in, is a page of its own.
  if (!fresh) return location.reload();
  turn?.replaceWith(fresh);
  document.getElementById(key)?.setAttribute("open", "");
  contentChanged();
}

on("click", "[data-ask]", (button) => ask(button, button.dataset.ask ?? ""));
on("toggle", "[data-waiting][open]", (fold) => ask(fold, fold.id));
