/** What the browser keeps between pages. Where storage is switched off, that is nothing. */

const { root, signedIn } = document.documentElement.dataset;

/**
 * @param {string} name
 * @param {unknown} value
 */
export function saveInTab(name, value) {
  try {
    sessionStorage.setItem(`obagent${root}${name}`, JSON.stringify(value));
  } catch {}
}

/** @param {string} name */
export function loadFromTab(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`obagent${root}${name}`) ?? "null");
  } catch {
    return null;
  }
}

export function clearTab() {
  try {
    sessionStorage.clear();
  } catch {}
}

/**
 * Reads what all tabs share under a name, after storing `value` if one is given.
 * @param {string} name
 * @param {string} [value]
 */
export function stored(name, value) {
  // The server signs a person's annotations with their address.
  if (name === "author" && signedIn) return signedIn;
  try {
    if (value !== undefined) localStorage.setItem(`obagent.${name}`, value);
    return localStorage.getItem(`obagent.${name}`) ?? "";
  } catch {
    return value ?? "";
  }
}
