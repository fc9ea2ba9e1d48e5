/** Fetches the verdicts on recent changes, one at a time, since each is a whole comparison. */

import { all } from "./dom.js";

for (const verdict of all(".change-verdict")) {
  const source = new URL(verdict.dataset.source ?? "", location.href);
  source.searchParams.set("lang", document.documentElement.lang);
  const response = await fetch(source).catch(() => null);
  if (response?.ok) verdict.innerHTML = await response.text();
  else verdict.textContent = all(".recent-changes")[0].dataset.failed ?? "";
  verdict.ariaBusy = null;
}
