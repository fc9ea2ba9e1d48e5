/**
 * Calls `look` again and again while the page is in view, with a pause between calls.
 * @param {number} pauseMs
 * @param {() => Promise<void>} look
 */
export function watch(pauseMs, look) {
  setTimeout(async () => {
    // A server that does not answer now is asked again next time.
    if (!document.hidden) await look().catch(() => {});
    watch(pauseMs, look);
  }, pauseMs);
}
