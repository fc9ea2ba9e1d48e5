/** Applies a filter bar as it changes: the address follows, and each `data-region` is redrawn. */

import { all, contentChanged, on } from "../dom.js";
import { fetchPage } from "../fetch-page.js";

const TYPING_PAUSE_MS = 250;
const form = /** @type {HTMLFormElement} */ (document.getElementById("filters"));
let request = new AbortController();
let timer = 0;
let wasTyping = false;

function address() {
  const wanted = new URL(form.action);
  for (const [name, value] of new FormData(form)) {
    if (value) wanted.searchParams.set(name, String(value));
  }
  const language = new URL(location.href).searchParams.get("lang");
  if (language) wanted.searchParams.set("lang", language);
  return wanted;
}

/** @param {boolean} isTyping One search is one step in the history, however it was typed. */
async function apply(isTyping) {
  clearTimeout(timer);
  const wanted = address();
  if (wanted.href !== location.href) {
    history[isTyping && wasTyping ? "replaceState" : "pushState"](null, "", wanted);
  }
  wasTyping = isTyping;
  request.abort();
  request = new AbortController();
  const { signal } = request;
  all("#results")[0].ariaBusy = "true";
  const fresh = await fetchPage(wanted, { signal });
  if (signal.aborted) return;
  // Anything else, such as an error or the sign-in, is a page of its own.
  if (!fresh.getElementById("results")) return location.reload();
  for (const region of all("[data-region]", fresh)) {
    document.getElementById(region.id)?.replaceWith(region);
  }
  contentChanged();
}

function applySoon() {
  clearTimeout(timer);
  timer = setTimeout(apply, TYPING_PAUSE_MS, true);
}

// While an input method composes, the field holds its spelling and not yet the word.
on("input", "#filters [type=search]", (_, event) => {
  if (event instanceof InputEvent && event.isComposing) clearTimeout(timer);
  else applySoon();
});
on("compositionend", "#filters [type=search]", applySoon);
on("keydown", "#filters [type=search]", (field, event) => {
  if (event.isComposing) return;
  const isEmpty = !(/** @type {HTMLInputElement} */ (field).value);
  if (event.key === "Escape" && isEmpty) field.blur();
  if (event.key === "ArrowDown") all(".row-link")[0]?.focus();
});

on("change", "#filters :is(select, [type=radio])", () => apply(false));
on("submit", "#filters", (_, event) => {
  event.preventDefault();
  /** @type {HTMLDialogElement | null} */ (document.querySelector("dialog[open]"))?.close();
  apply(false);
});
// What was typed and not applied must not come along with a later change.
on("close", "#more-filters", (dialog) => {
  const applied = new URL(location.href).searchParams;
  for (const field of /** @type {HTMLInputElement[]} */ (all("[form=filters][name]", dialog))) {
    field.value = applied.get(field.name) ?? "";
  }
});
addEventListener("popstate", () => location.reload());

const dates = /** @type {HTMLInputElement[]} */ (all("[type=datetime-local]"));
for (const field of dates.filter((field) => field.dataset.utc)) {
  const moment = new Date(field.dataset.utc ?? "");
  const local = new Date(moment.getTime() - moment.getTimezoneOffset() * 60_000);
  field.value = local.toISOString().slice(0, 19);
}

on("submit", "#dates-form", (_, event) => {
  event.preventDefault();
  const wanted = address();
  for (const { name, value } of dates) {
    if (value) wanted.searchParams.set(name, new Date(value).toISOString().replace(".000", ""));
    else wanted.searchParams.delete(name);
  }
  location.assign(wanted);
});
