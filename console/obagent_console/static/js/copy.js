/** `data-copy="TEXT"` makes a button copy that text. */

import { all, on, toast } from "./dom.js";

on("click", "[data-copy]", async (button) => {
  const text = button.dataset.copy ?? "";
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // Browsers offer the clipboard only to HTTPS and loopback pages.
    /** @param {ClipboardEvent} event */
    const fill = (event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    document.execCommand("copy");
  }
  toast(all("#toast")[0].dataset.copied ?? "");
});
