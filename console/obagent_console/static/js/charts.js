/** Labels a chart's axis in local time, and shows the reading under the pointer. */

import { all, on, onContent } from "./dom.js";
import { locale } from "./times.js";

const DAY_S = 86_400;

/**
 * As precise as buckets of this length need.
 * @param {number} stepS
 */
function timeFormat(stepS) {
  /** @type {Intl.DateTimeFormatOptions} */
  const options = { month: "short", day: "numeric" };
  if (stepS >= DAY_S) return new Intl.DateTimeFormat(locale, { ...options, year: "numeric" });
  const second = stepS < 60 ? "2-digit" : undefined;
  return new Intl.DateTimeFormat(locale, {
    ...options,
    hour: "numeric",
    minute: "2-digit",
    second,
  });
}

onContent(() => {
  for (const axis of all(".chart-axis")) {
    const ends = all("time", axis);
    const [first, last] = ends.map((end) => new Date(end.getAttribute("datetime") ?? ""));
    const stepS = Number(ends[0].dataset.step);
    const isToday = [first, last].every((at) => at.toDateString() === new Date().toDateString());
    const clock = new Intl.DateTimeFormat(locale, { timeStyle: stepS < 60 ? "medium" : "short" });
    const format = isToday ? clock : timeFormat(Math.max(stepS, 60));
    ends[0].textContent = format.format(first);
    ends[1].textContent = format.format(last);
  }
});

on("pointerover", "[data-reading]", (column) => {
  const [reading] = all(".chart-reading", column.closest(".chart") ?? document);
  const since = new Date(column.dataset.since ?? "");
  const until = new Date(column.dataset.until ?? "");
  const format = timeFormat((until.getTime() - since.getTime()) / 1000);
  reading.children[0].textContent = format.formatRange(since, until);
  reading.children[1].textContent = column.dataset.reading ?? "";
  reading.hidden = false;
});

on("pointerout", ".chart", (chart) => {
  all(".chart-reading", chart)[0].hidden = true;
});
