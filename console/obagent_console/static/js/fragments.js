/** Fills each `[data-fragment]` from that address, so that the rest of the page need not wait. */

import { all, contentChanged, onContent } from "./dom.js";
import { fill } from "./fetching.js";

/** @param {HTMLElement} holder */
export async function loadFragment(holder) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  holder.dataset.asked = "";
  await fill(holder, holder.dataset.fragment, { zone });
  contentChanged();
}

onContent(() => all("[data-fragment]:not([data-asked])").forEach(loadFragment));
