/** Applies a filter bar as it changes: the address follows, and each `data-region` is redrawn. */

import { all, contentChanged, on, onTyping } from "../dom.js";
import { fetchPage } from "../fetching.js";

const form = /** @type {HTMLFormElement} */ (document.getElementById("filters"));
let request = new AbortController();
let wasTyping = false;
const cancelTyping = onTyping("#filters [type=search]", () => apply(true));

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
  cancelTyping();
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

on("keydown", "#filters [type=search]", (_, event) => {
  if (event.key === "ArrowDown" && !event.isComposing) all(".row-link")[0]?.focus();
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
