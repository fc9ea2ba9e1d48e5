/** Theme, language and remote images. Cookies let the server draw the first paint right. */

import { all, on, onContent } from "./dom.js";

/**
 * @param {string} name
 * @param {string} value
 */
export function remember(name, value) {
  const path = document.documentElement.dataset.root;
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs HTTPS or loopback.
  document.cookie = `obagent_${name}=${value}; path=${path}; max-age=31536000; samesite=lax`;
}

/** @param {HTMLElement} button */
function loadImage(button) {
  const image = new Image();
  image.className = "picture";
  image.role = "button";
  image.tabIndex = 0;
  image.referrerPolicy = "no-referrer";
  image.alt = button.dataset.alt ?? "";
  image.src = button.dataset.remoteImage ?? "";
  askedFor.add(button.dataset.remoteImage ?? "");
  button.replaceWith(image);
}

/** @type {Set<string>} */
const askedFor = new Set();

function showAllowedImages() {
  const [choice] = /** @type {HTMLInputElement[]} */ (all("input[name=remote-images]"));
  if (choice) choice.checked = document.cookie.includes("obagent_images=always");
  for (const button of all("[data-remote-image]")) {
    if (choice?.checked || askedFor.has(button.dataset.remoteImage ?? "")) loadImage(button);
  }
}

on("change", "#preferences input", (element) => {
  const { name, value, checked } = /** @type {HTMLInputElement} */ (element);
  if (name === "remote-images") {
    remember("images", checked ? "always" : "ask");
    showAllowedImages();
    return;
  }
  remember(name, value);
  if (name === "theme") {
    document.documentElement.dataset.theme = value;
    return;
  }
  const address = new URL(location.href);
  address.searchParams.delete("lang");
  history.replaceState(null, "", address);
  location.reload();
});

on("click", "[data-remote-image]", loadImage);
onContent(showAllowedImages);
