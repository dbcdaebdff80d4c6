// What holds for every control on the page.

// Safari ends a composition before it reports the key, and marks that key with 229.
export const isComposing = (event) => event.isComposing || event.keyCode === 229;
export const isEnter = (event) => event.key === "Enter" && !event.shiftKey && !isComposing(event);
export const isEscape = (event) => event.key === "Escape" && !event.repeat && !isComposing(event);

/** A key handler that closes something on Esc, so that the key does nothing else. */
export function onEscape(close) {
  return (event) => {
    if (!isEscape(event)) return;
    event.stopPropagation();
    close();
  };
}

let usesKeyboard = false;
export const isUsingKeyboard = () => usesKeyboard;
export const focusMessage = () => document.getElementById("message")?.focus();

export function guardInput() {
  // A second click, or a held key, would land on whichever button has taken the first one's place.
  const ignoreOnButton = (event) => {
    if (!event.target.closest?.("button")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", (event) => event.detail > 1 && ignoreOnButton(event), true);
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignoreOnButton(event), true);

  addEventListener("keydown", () => (usesKeyboard = true), true);
  addEventListener("pointerdown", () => (usesKeyboard = false), true);
  keepFocus();
}

/** When the focused control goes, the focus moves to the nearest area around it, or else to the message box. */
function keepFocus() {
  let focused, area;
  addEventListener("focusin", (event) => {
    focused = event.target;
    area = focused.parentElement?.closest("[tabindex='-1']");
  });
  const rescue = () => {
    const isLost = focused && !focused.isConnected && document.activeElement === document.body;
    if (!isLost || !usesKeyboard) return;
    if (area?.isConnected) area.focus({ preventScroll: true });
    else focusMessage();
  };
  new MutationObserver(rescue).observe(document.body, { childList: true, subtree: true });
}
