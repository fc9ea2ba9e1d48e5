/**
 * Makes a part of the page equal to newer markup by changing as little as possible, so that
 * scroll positions, focus, selected text and playing audio all stay.
 */

/**
 * @param {Element} old
 * @param {Element} fresh
 */
export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }

  const byId = new Map([...old.children].filter((child) => child.id).map((c) => [c.id, c]));
  const wantedIds = new Set([...fresh.children].map((child) => child.id));
  /** @type {ChildNode | null} */
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    while (next && idOf(next) && !wantedIds.has(idOf(next))) next = drop(next);
    if (idOf(child) && byId.has(idOf(child))) {
      const kept = /** @type {Element} */ (byId.get(idOf(child)));
      // Moving an element would lose its focus and scroll position, so what precedes it goes.
      while (next && next !== kept && !idOf(next)) next = drop(next);
      if (kept === next) next = kept.nextSibling;
      else old.insertBefore(kept, next);
      morph(kept, /** @type {Element} */ (child));
    } else if (next && !idOf(child) && !idOf(next) && update(next, child)) {
      next = next.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  while (next) next = drop(next);
}

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/**
 * Removes a node, and returns the one after it.
 * @param {ChildNode} node
 */
function drop(node) {
  const after = node.nextSibling;
  node.remove();
  return after;
}

/**
 * Turns one node into the other, if they are of a kind.
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (old instanceof HTMLImageElement && fresh instanceof HTMLButtonElement) {
    return old.getAttribute("src") === fresh.dataset.remoteImage;
  }
  if (old.nodeName !== fresh.nodeName) return false;
  if (old instanceof Element && fresh instanceof Element) morph(old, fresh);
  else if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  return true;
}
