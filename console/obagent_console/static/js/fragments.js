/** Fills each `[data-fragment]` from that address, so that the rest of the page need not wait. */

import { all, contentChanged, onContent } from "./dom.js";

/** @param {HTMLElement} holder */
export async function fill(holder) {
  const source = new URL(holder.dataset.fragment ?? "", location.href);
  source.searchParams.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  holder.dataset.asked = "";
  const response = await fetch(source).catch(() => null);
  if (response?.ok) holder.innerHTML = await response.text();
  else holder.textContent = holder.dataset.failed ?? "";
  holder.ariaBusy = null;
  contentChanged();
}

onContent(() => all("[data-fragment]:not([data-asked])").forEach(fill));
