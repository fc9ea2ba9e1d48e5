/** What forms that call the API share. Such a form has `data-offline` on it or around it. */

import { all } from "./dom.js";

export const root = document.documentElement.dataset.root ?? "/";

/**
 * Sends a change. If it is refused, the reason shows in the alert within `holder`.
 * @param {HTMLElement} holder
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<Response | null>} The answer, or null if the API gave none.
 */
export async function request(holder, method, path, body) {
  const address = new URL(`${root}api/${path}`, location.href);
  address.searchParams.set("lang", document.documentElement.lang.slice(0, 2));
  showProblem(holder, "");
  try {
    const response = await fetch(address, {
      method,
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
    if (!response.ok) showProblem(holder, (await response.json()).detail);
    if (!response.redirected) return response;
  } catch {
    // No answer, or a proxy's.
  }
  showProblem(holder, holder.closest("[data-offline]")?.getAttribute("data-offline") ?? "");
  return null;
}

/**
 * As `request`, and gives whether the change is stored.
 * @param {Parameters<typeof request>} details
 */
export async function send(...details) {
  return (await request(...details))?.ok ?? false;
}

/**
 * @param {HTMLElement} holder
 * @param {string} text
 */
export function showProblem(holder, text) {
  for (const alert of all("[role=alert]", holder)) {
    alert.textContent = text;
    alert.hidden = !text;
  }
}

/**
 * @param {HTMLElement} holder
 * @param {string} name
 */
export function field(holder, name) {
  return /** @type {HTMLInputElement} */ (all(`[name=${name}]`, holder)[0]);
}
