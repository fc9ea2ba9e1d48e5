/** The page of a run that is not there yet turns into the run's when it arrives. */

import { all } from "../dom.js";

const address = all("meta[name=revision-url]")[0].getAttribute("content") ?? "";

/** @param {number} pauseMs */
function lookAgainAfter(pauseMs) {
  setTimeout(async () => {
    const response = await fetch(address).catch(() => null);
    if (response?.ok) location.reload();
    else lookAgainAfter(Math.min(pauseMs * 1.2, 10_000));
  }, pauseMs);
}

lookAgainAfter(500);
