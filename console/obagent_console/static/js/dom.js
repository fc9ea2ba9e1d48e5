/** Small helpers for the page. Listeners sit on the document, so replaced content keeps working. */

/**
 * Calls `handle` for each event of this type within an element that matches.
 * @template {keyof DocumentEventMap} Type
 * @param {Type} type
 * @param {string} selector
 * @param {(element: HTMLElement, event: DocumentEventMap[Type]) => unknown} handle
 */
export function on(type, selector, handle) {
  document.addEventListener(
    type,
    (event) => {
      const element = event.target instanceof Element && event.target.closest(selector);
      if (element) handle(/** @type {HTMLElement} */ (element), event);
    },
    // Some events, such as `toggle`, do not bubble.
    { capture: true },
  );
}

/**
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {HTMLElement[]}
 */
export function all(selector, root = document) {
  return /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);
}

/**
 * Runs `enhance` now, and again after each `contentChanged()`.
 * @param {() => void} enhance
 */
export function onContent(enhance) {
  enhance();
  document.addEventListener("obagent:content", enhance);
}

export function contentChanged() {
  document.dispatchEvent(new Event("obagent:content"));
}

/**
 * Calls `search` once typing in a search field has paused. Escape leaves the field when it is empty.
 * @param {string} selector
 * @param {() => unknown} search
 * @returns {() => void} Cancels a call that is waiting.
 */
export function onTyping(selector, search) {
  let timer = 0;
  const cancel = () => clearTimeout(timer);
  /** @type {(field: HTMLElement, event: Event) => void} */
  const wait = (_, event) => {
    cancel();
    // While an input method composes, the field holds its spelling and not yet the word.
    if (!(event instanceof InputEvent && event.isComposing)) timer = setTimeout(search, 200);
  };
  on("input", selector, wait);
  on("compositionend", selector, wait);
  on("keydown", selector, (field, event) => {
    const isEmpty = !(/** @type {HTMLInputElement} */ (field).value);
    if (event.key === "Escape" && isEmpty && !event.isComposing) field.blur();
  });
  return cancel;
}

/**
 * False for a click that asks for a new tab or window.
 * @param {MouseEvent} event
 */
export function isPlainClick(event) {
  return !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const [element] = all("#toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 2400);
}
