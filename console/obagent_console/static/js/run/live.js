/** Follows a run. A finished one is asked about ever more rarely, since spans can come late. */

import { all } from "../dom.js";
import { hasPendingParts, redraw, setOffline } from "./redraw.js";

const RUNNING_MS = 400;
const LOST_MS = 3000;
const SLOWEST_MS = 30_000;
// The clocks of a running run move on even when nothing arrives.
const CLOCK_MS = 2000;
// A run that is slow to draw is asked about more rarely, so that a tab costs the server little.
const PAUSE_FACTOR = 25;
const LONGEST_PAUSE_MS = 5000;

let pauseMs = RUNNING_MS;
let drawnAt = Date.now();
let timer = 0;

async function poll() {
  const { dataset } = all("#run")[0];
  const startedAt = Date.now();
  try {
    const response = await fetch(dataset.revisionUrl ?? "");
    if (response.status >= 500) throw new Error(response.statusText);
    const hasChanged = !response.ok || (await response.json()).revision !== dataset.revision;
    const isStale = dataset.status === "running" && startedAt - drawnAt > CLOCK_MS;
    setOffline(false);
    if (hasChanged || isStale || hasPendingParts()) {
      await redraw();
      drawnAt = Date.now();
      pauseMs = RUNNING_MS;
    } else if (dataset.status !== "running") {
      pauseMs = Math.min(pauseMs * 2, dataset.status === "lost" ? LOST_MS : SLOWEST_MS);
    }
  } catch {
    setOffline(true);
    pauseMs = LOST_MS;
  }
  const tookMs = Date.now() - startedAt;
  schedule(Math.max(pauseMs, tookMs, Math.min(tookMs * PAUSE_FACTOR, LONGEST_PAUSE_MS)));
}

/** @param {number} delayMs */
function schedule(delayMs) {
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(poll, delayMs);
}

document.addEventListener("visibilitychange", () => schedule(0));
schedule(pauseMs);
