/** `data-copy="TEXT"` makes a button copy that text. */

import { all, on, toast } from "./dom.js";

/** @param {string | Promise<string>} text */
async function write(text) {
  if (!navigator.clipboard) {
    // Browsers offer the clipboard only to HTTPS and loopback pages.
    const whole = await text;
    /** @param {ClipboardEvent} event */
    const fill = (event) => {
      event.clipboardData?.setData("text/plain", whole);
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    if (!document.execCommand("copy")) throw new Error("The browser refused to copy.");
  } else if (typeof text === "string") {
    await navigator.clipboard.writeText(text);
  } else {
    // Safari allows a write only during the click, so it is promised the text.
    const blob = text.then((whole) => new Blob([whole], { type: "text/plain" }));
    await Promise.all([
      blob,
      navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]),
    ]);
  }
}

/** @param {string | Promise<string>} text */
export async function copyText(text) {
  const { copied = "", notCopied = "" } = all("#toast")[0].dataset;
  toast(
    await write(text).then(
      () => copied,
      () => notCopied,
    ),
  );
}

/**
 * Puts a text in the `code` element of `holder`, and behind the copy button there.
 * @param {HTMLElement} holder
 * @param {string} text
 */
export function showCopyable(holder, text) {
  for (const code of all("code", holder)) code.textContent = text;
  for (const button of all("[data-copy]", holder)) button.dataset.copy = text;
}

on("click", "[data-copy]", (button) => copyText(button.dataset.copy ?? ""));
