/** Gets pages and parts of pages from the console, with the `?lang=` of this page. */

/**
 * @param {string | URL} address
 * @param {Record<string, string>} [query]
 */
function withQuery(address, query) {
  const url = new URL(address, location.href);
  const lang = new URL(location.href).searchParams.get("lang");
  const added = { ...query, ...(lang && { lang }) };
  for (const [name, value] of Object.entries(added)) url.searchParams.set(name, value);
  return url;
}

/**
 * A page to take parts from. It is empty if the server did not answer.
 * @param {string | URL} address
 * @param {RequestInit} [options]
 */
export async function fetchPage(address, options) {
  const html = await fetch(withQuery(address), options)
    .then((response) => response.text())
    .catch(() => "");
  return new DOMParser().parseFromString(html, "text/html");
}

/**
 * Fills `holder` with the HTML at an address, or else with the nearest `data-failed` text.
 * @param {HTMLElement} holder
 * @param {string | undefined} address
 * @param {Record<string, string>} [query]
 */
export async function fill(holder, address, query) {
  const response = await fetch(withQuery(address ?? "", query)).catch(() => null);
  if (response?.ok) holder.innerHTML = await response.text();
  else holder.textContent = holder.closest("[data-failed]")?.getAttribute("data-failed") ?? "";
  holder.ariaBusy = null;
}

/**
 * Calls `check` repeatedly while the page is in view, with a pause between calls.
 * @param {number} pauseMs
 * @param {() => Promise<void>} check
 */
export function poll(pauseMs, check) {
  setTimeout(async () => {
    // A server that does not answer now is asked again next time.
    if (!document.hidden) await check().catch(() => {});
    poll(pauseMs, check);
  }, pauseMs);
}
