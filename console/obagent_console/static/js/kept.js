/** What a tab keeps from one page to the next. Where storage is switched off, that is nothing. */

/** @param {string} name */
function keyOf(name) {
  return `obagent${document.documentElement.dataset.root}${name}`;
}

/**
 * @param {string} name
 * @param {unknown} value
 */
export function keep(name, value) {
  try {
    sessionStorage.setItem(keyOf(name), JSON.stringify(value));
  } catch {}
}

/** @param {string} name */
export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(keyOf(name)) ?? "null");
  } catch {
    return null;
  }
}
