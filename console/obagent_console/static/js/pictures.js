/** A click or Enter shows an image at its own size, or as wide as the window allows. */

import { on } from "./dom.js";

on("keydown", ".picture", (picture, event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  picture.click();
});

on("click", ".picture", (picture) => {
  if (picture.closest("a[href]")) return;
  const image = /** @type {HTMLImageElement} */ (picture.cloneNode());
  for (const name of ["class", "role", "tabindex"]) image.removeAttribute(name);
  const dialog = document.createElement("dialog");
  dialog.className = "enlarged";
  dialog.ariaLabel = image.alt;
  dialog.append(image);
  dialog.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
});
