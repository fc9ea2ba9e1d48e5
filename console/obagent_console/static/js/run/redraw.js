/** Asks the server for this page again: newer, with more of it, or at another address. */

import { all, contentChanged } from "../dom.js";
import { morph } from "./morph.js";

/** @type {Set<string>} */
const asked = new Set();
/** @type {Promise<boolean> | null} */
let waiting = null;
let underway = Promise.resolve(true);

/**
 * One request is under way at a time, and calls made meanwhile share the next.
 * @param {string[]} keys The parts to show besides those that are shown.
 * @returns {Promise<boolean>} Whether the page was redrawn.
 */
export function redraw(...keys) {
  for (const key of keys) asked.add(key);
  waiting ??= underway.then(() => {
    waiting = null;
    underway = fetchAndMorph();
    return underway;
  });
  return waiting;
}

/** @param {boolean} isOffline */
export function setOffline(isOffline) {
  document.body.classList.toggle("is-offline", isOffline);
}

export function hasPendingParts() {
  return asked.size > 0;
}

async function fetchAndMorph() {
  const [run] = all("#run");
  const address = location.href;
  const keys = [...asked];
  let html;
  try {
    const response = await fetch(address, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ shown: (run.dataset.shown ?? "").split(" "), asked: keys }),
    });
    // Signed out, or the run was deleted: the page that a reload brings says which.
    if (response.redirected || [401, 404].includes(response.status)) location.reload();
    if (!response.ok || response.redirected) throw new Error(response.statusText);
    html = await response.text();
  } catch {
    setOffline(true);
    return false;
  }
  setOffline(false);
  for (const key of keys) asked.delete(key);

  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("run");
  if (!fresh) return false;
  // The server may have moved the round or the focus in order to show the selection.
  if (location.href === address) history.replaceState(null, "", fresh.dataset.url);
  // Also for a box that has moved, as when a second branch makes a fan-out of it.
  for (const details of all("details[id]", fresh)) {
    const known = document.getElementById(details.id);
    // A wrapper that gets a second step becomes a card, whose flow was in view all along.
    const isAlike = known?.matches(".wrapper") === details.matches(".wrapper");
    if (known && isAlike) details.toggleAttribute("open", known.hasAttribute("open"));
  }
  morph(run, fresh);
  contentChanged();
  return true;
}
