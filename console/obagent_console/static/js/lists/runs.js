/** The run list: its charts, the choice of two runs to compare, and the offer of new runs. */

import "../charts.js";
import { all, contentChanged, on, onContent } from "../dom.js";
import { fetchPage, poll } from "../fetching.js";
import { loadFragment } from "../fragments.js";
import { bindKey } from "../keys.js";
import { loadFromTab, saveInTab } from "../storage.js";

const [bar] = all("#chosen");
/** @type {{id: string, started: number}[]} The two may come from two pages, or two searches. */
let chosen = loadFromTab("chosen") ?? [];

function showChosen() {
  saveInTab("chosen", chosen);
  for (const box of /** @type {HTMLInputElement[]} */ (all(".pick input"))) {
    box.checked = chosen.some(({ id }) => id === box.value);
  }
  const [count] = all("[role=status]", bar);
  count.textContent = (chosen.length === 2 ? count.dataset.two : count.dataset.one) ?? "";
  bar.hidden = !chosen.length;
}

onContent(showChosen);
addEventListener("pageshow", () => {
  chosen = loadFromTab("chosen") ?? chosen;
  showChosen();
});
on("change", ".pick input", (element) => {
  const { value: id, checked, dataset } = /** @type {HTMLInputElement} */ (element);
  chosen = chosen.filter((run) => run.id !== id);
  if (checked) chosen = [...chosen.slice(-1), { id, started: Number(dataset.started) }];
  showChosen();
});
bindKey("x", () => all("tr:focus-within .pick input")[0]?.click());
on("reset", "#chosen", () => {
  chosen = [];
  showChosen();
});
on("submit", "#chosen", (form, event) => {
  event.preventDefault();
  if (!chosen.length) return;
  // A comparison reads from the older to the newer.
  const [a, b] = chosen.sort((one, other) => one.started - other.started).map(({ id }) => id);
  saveInTab("chosen", []);
  location.assign(`${form.getAttribute("action")}?${new URLSearchParams(b ? { a, b } : { a })}`);
});

// Rows never move under the reader. A button offers the new ones.
poll(4000, async () => {
  const [offer] = all("#arrivals[hidden]");
  if (!offer) return;
  const [newest] = (await (await fetch(offer.dataset.source ?? "")).json()).runs;
  offer.hidden = !newest || newest.run_id === offer.dataset.newest;
});

// A search is too costly to repeat unasked.
poll(3000, async () => {
  const running = "tr[id]:has(.mark.is-running):not(:focus-within)";
  if (!all(running).length || new URL(location.href).searchParams.has("q")) return;
  const fresh = await fetchPage(location.href);
  const count = all(running).length;
  for (const row of all(running)) row.replaceWith(fresh.getElementById(row.id) ?? row);
  contentChanged();
  // A run has ended, and the charts must say what its row now does.
  if (all(running).length < count) all("#charts").forEach(loadFragment);
});
