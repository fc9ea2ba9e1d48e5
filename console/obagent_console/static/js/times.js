/** Rewrites each `<time data-style>` in the reader's time zone and language. */

import { all, onContent } from "./dom.js";

const pageLanguage = document.documentElement.lang;
// The browser's own region decides the order of a date, where it speaks the page's language.
export const locale =
  navigator.languages.find((code) => code.startsWith(pageLanguage.slice(0, 2)))?.split("@")[0] ??
  pageLanguage;
const fullTime = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "medium" });
const zonedTime = new Intl.DateTimeFormat(locale, { dateStyle: "full", timeStyle: "long" });
const clockTime = new Intl.DateTimeFormat(locale, { timeStyle: "medium" });
const dayTime = new Intl.DateTimeFormat(locale, { dateStyle: "medium" });
const relativeTime = new Intl.RelativeTimeFormat(locale, { numeric: "auto", style: "short" });

/** @param {Date} moment */
function ago(moment) {
  const minutes = Math.trunc((moment.getTime() - Date.now()) / 60_000);
  if (minutes === 0) return relativeTime.format(0, "second");
  if (Math.abs(minutes) < 60) return relativeTime.format(minutes, "minute");
  if (Math.abs(minutes) < 24 * 60) return relativeTime.format(Math.trunc(minutes / 60), "hour");
  return dayTime.format(moment);
}

function showLocalTimes() {
  for (const element of all("time[data-style]")) {
    const moment = new Date(element.getAttribute("datetime") ?? "");
    const { style } = element.dataset;
    const format = style === "clock" ? clockTime : fullTime;
    element.textContent = style === "relative" ? ago(moment) : format.format(moment);
    element.title = zonedTime.format(moment);
  }
}

onContent(showLocalTimes);
setInterval(showLocalTimes, 30_000);
