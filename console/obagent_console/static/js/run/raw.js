/** Shows the page of a raw span in a drawer. */

import { all, isPlainClick, on } from "../dom.js";
import { fetchPage } from "../fetching.js";

on("click", "[data-action=raw]", async (link, event) => {
  if (!isPlainClick(event)) return;
  event.preventDefault();
  const address = /** @type {HTMLAnchorElement} */ (link).href;
  const page = await fetchPage(address, { headers: { Accept: "text/html" } });
  const content = page.querySelector("#raw-span, main .empty > p");
  if (!content) return location.assign(address);
  const drawer = /** @type {HTMLDialogElement} */ (all("#raw")[0]);
  all(".dialog-body", drawer)[0].replaceChildren(content);
  drawer.showModal();
});
