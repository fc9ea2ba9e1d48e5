/** Loads a module's differences when its row is opened, and keeps that row in the address. */

import { all, on } from "./dom.js";

const [pairs] = all("#pairs");

on("click", ".pair > summary", async (summary) => {
  const pair = /** @type {HTMLDetailsElement} */ (summary.parentElement);
  if (pair.open) return;
  const address = new URL(location.href);
  address.searchParams.set("open", pair.id);
  history.replaceState(null, "", address);

  const [inside] = all(".pair-inside", pair);
  if (inside.childElementCount) return;
  const source = new URL(pairs.dataset.source ?? "", location.href);
  source.searchParams.set("open", pair.id);
  source.searchParams.set("lang", document.documentElement.lang);
  const response = await fetch(source).catch(() => null);
  if (response?.ok) inside.innerHTML = await response.text();
  else inside.textContent = pairs.dataset.failed ?? "";
});

const [opened] = all(".pair[open]");
if (opened?.getBoundingClientRect().top > innerHeight * 0.6) opened.scrollIntoView();
