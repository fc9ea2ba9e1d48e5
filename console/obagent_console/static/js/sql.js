/** Runs a query without leaving the editor, and keeps it in the address where it fits. */

import { all, on } from "./dom.js";
import { loadFromTab, saveInTab } from "./storage.js";

// Proxies commonly refuse a request line past 8 KB.
const MAX_ADDRESS_CHARS = 7000;
const form = /** @type {HTMLFormElement} */ (document.getElementById("query"));
const editor = /** @type {HTMLTextAreaElement} */ (document.getElementById("sql"));
let request = new AbortController();

/** The query that the address has. A draft belongs to it, and outlasts a reload or a sign-in. */
function addressed() {
  return new URL(location.href).searchParams.get("sql") ?? "";
}

function keepDraft() {
  saveInTab("sql", { over: addressed(), text: editor.value });
}

const draft = loadFromTab("sql");
// Something may have been typed before this script ran.
if (editor.value !== editor.defaultValue) keepDraft();
else if (draft?.over === addressed()) editor.value = draft.text;
on("input", "#sql", keepDraft);
// Choosing from the cookbook asks for that query as it is.
on("click", ".recipes a", () => saveInTab("sql", null));

/** @param {Response | null} response */
function showFailure(response) {
  const isSignedOut = response?.status === 401 || response?.redirected;
  const [template] = /** @type {HTMLTemplateElement[]} */ (
    all(isSignedOut ? "#signed-out" : "#no-answer")
  );
  const [answer] = all("#answer");
  answer.replaceChildren(template.content.cloneNode(true));
  answer.ariaBusy = null;
}

on("click", "[data-reload]", () => location.reload());

on("submit", "#query", async (_, event) => {
  event.preventDefault();
  const body = new URLSearchParams({ sql: editor.value });
  const address = `${form.action}?${body}`;
  if (address !== location.href) {
    history.pushState(null, "", address.length <= MAX_ADDRESS_CHARS ? address : form.action);
  }
  keepDraft();
  request.abort();
  request = new AbortController();
  const { signal } = request;
  all("#answer")[0].ariaBusy = "true";
  const response = await fetch(form.action, { method: "POST", body, signal }).catch(() => null);
  const html = (await response?.text().catch(() => "")) ?? "";
  if (signal.aborted) return;
  const answer = new DOMParser().parseFromString(html, "text/html").getElementById("answer");
  if (!answer) return showFailure(response);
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
