/** What the dialogs and the rating bar share: calls to the API, and the author's name. */

import { all } from "../dom.js";

const [{ dataset }] = all("#annotating");
export const root = document.documentElement.dataset.root ?? "/";
export const runId = dataset.run ?? "";

/**
 * Sends a change. If it is refused, the reason shows in the alert within `holder`.
 * @param {HTMLElement} holder
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<boolean>} Whether it is stored.
 */
export async function send(holder, method, path, body) {
  let reason = dataset.offline ?? "";
  showProblem(holder, "");
  try {
    const language = document.documentElement.lang.slice(0, 2);
    const response = await fetch(`${root}api/${path}?wait=false&lang=${language}`, {
      method,
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
    if (response.ok && !response.redirected) return true;
    reason = (await response.json()).detail ?? reason;
  } catch {
    // No answer, or a proxy's.
  }
  showProblem(holder, reason);
  return false;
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

/**
 * Reads what this browser keeps under a name, after keeping `value` if one is given.
 * @param {string} name
 * @param {string} [value]
 */
export function kept(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(`obagent.${name}`, value);
    return localStorage.getItem(`obagent.${name}`) ?? "";
  } catch {
    // Storage is switched off.
    return value ?? "";
  }
}
