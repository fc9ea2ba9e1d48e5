/** Copies JSON that refers to numbered messages, with those joined in. See `run/copying.py`. */

import { copyText } from "../copy.js";
import { on } from "../dom.js";

/** A file replaces this, having its payloads with it. */
export const payloadSource = {
  /** @type {(scope: string, numbers: string) => Promise<string[]>} */
  texts: async (scope, numbers) => {
    const query = new URLSearchParams({ scope, numbers });
    const response = await fetch(`${location.pathname}/payloads?${query}`);
    if (!response.ok) throw new Error(response.statusText);
    return response.json();
  },
};

/**
 * @param {string} text
 * @param {string} indent
 */
function indented(text, indent) {
  return text.replaceAll("\n", `\n${indent}`);
}

/**
 * @param {string} scope
 * @param {(string | number)[]} pieces
 */
async function joined(scope, pieces) {
  const filled = pieces.map(async (piece, place) => {
    if (place % 2 === 0) return piece;
    const texts = await payloadSource.texts(scope, String(piece));
    const line =
      String(pieces[place - 1])
        .split("\n")
        .at(-1) ?? "";
    const list = texts.length ? `${indented(`[\n${texts.join(",\n")}`, "  ")}\n]` : "[]";
    return indented(typeof piece === "number" ? texts[0] : list, line.match(/^ */)?.[0] ?? "");
  });
  return (await Promise.all(filled)).join("");
}

on("click", "[data-copy-joined]", ({ dataset }) => {
  copyText(joined(dataset.scope ?? "", JSON.parse(dataset.copyJoined ?? "[]")));
});
