/** What a signed-in page does so that nothing of it outlasts the session. */

import { on } from "./dom.js";
import { clearTab } from "./storage.js";

if ("signedIn" in document.documentElement.dataset) {
  // Some browsers keep even a `no-store` page for the Back button.
  addEventListener("pageshow", (event) => {
    if (!event.persisted) return;
    document.body.hidden = true;
    location.reload();
  });
}

on("submit", "#sign-out", clearTab);
