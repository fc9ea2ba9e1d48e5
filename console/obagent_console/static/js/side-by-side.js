/** Loads a module's differences when its row is opened, and keeps that row in the address. */

import { all, on } from "./dom.js";
import { fill } from "./fetching.js";

const [pairs] = all("#pairs");

on("click", ".pair > summary", async (summary) => {
  const pair = /** @type {HTMLDetailsElement} */ (summary.parentElement);
  if (pair.open) return;
  const address = new URL(location.href);
  address.searchParams.set("open", pair.id);
  history.replaceState(null, "", address);

  const [inside] = all(".pair-inside", pair);
  if (!inside.childElementCount) await fill(inside, pairs.dataset.source, { open: pair.id });
});

const [opened] = all(".pair[open]");
if (opened?.getBoundingClientRect().top > innerHeight * 0.6) opened.scrollIntoView();
