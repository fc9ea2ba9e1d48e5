/**
 * A page of the console, to take parts from. It is empty if the server did not answer.
 * @param {string | URL} address
 * @param {RequestInit} [options]
 */
export async function fetchPage(address, options) {
  const html = await fetch(address, options)
    .then((response) => response.text())
    .catch(() => "");
  return new DOMParser().parseFromString(html, "text/html");
}
