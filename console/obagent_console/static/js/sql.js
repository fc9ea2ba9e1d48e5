/** Runs a query without leaving the editor, and keeps it in the address where it fits. */

import { all, on } from "./dom.js";
import { fetchPage } from "./fetch-page.js";

// Proxies commonly refuse a request line past 8 KB.
const MAX_ADDRESS_CHARS = 7000;
const form = /** @type {HTMLFormElement} */ (document.getElementById("query"));
const editor = /** @type {HTMLTextAreaElement} */ (document.getElementById("sql"));
let request = new AbortController();

on("submit", "#query", async (_, event) => {
  event.preventDefault();
  const body = new URLSearchParams({ sql: editor.value });
  const address = `${form.action}?${body}`;
  if (address !== location.href) {
    history.pushState(null, "", address.length <= MAX_ADDRESS_CHARS ? address : form.action);
  }
  request.abort();
  request = new AbortController();
  const { signal } = request;
  all("#answer")[0].ariaBusy = "true";
  const fresh = await fetchPage(form.action, { method: "POST", body, signal });
  if (signal.aborted) return;
  const answer = fresh.getElementById("answer");
  if (!answer) {
    // The server's own page says what is wrong.
    form.method = "post";
    return form.submit();
  }
  all("#answer")[0].replaceWith(answer);
  all(".recipes [aria-current]")[0]?.removeAttribute("aria-current");
});

on("keydown", "#sql", (_, event) => {
  if (event.isComposing) return;
  if (event.key === "Escape") editor.blur();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});

on("click", "[data-insert]", (button) => {
  editor.focus();
  // Unlike `setRangeText`, this can be undone.
  document.execCommand("insertText", false, button.dataset.insert);
});

addEventListener("popstate", () => location.reload());
