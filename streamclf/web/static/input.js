// What keys and clicks mean, on every page. No letter is a command, so typing never runs one, wherever the focus is.
// However a control is pressed, its action runs once.

const DOUBLE_TAP_MS = 350;
const FINGER_PX = 30;

// A key that an input method is handling. Safari ends the composition before it sends the last of them.
export const composing = (event) => event.isComposing || event.keyCode === 229;

// The name of a key that was pressed outside any input, or null if it belongs to something else.
export function freeKey(event) {
  if (composing(event) || event.altKey || event.repeat || event.defaultPrevented) return null;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return null;
  }
  if (event.ctrlKey || event.metaKey) return event.keyCode === 90 && !event.shiftKey ? "Undo" : null; // Z, in any layout.
  return event.key === "Enter" && event.target.matches("button, a, summary") ? null : event.key;
}

const busy = new WeakSet();

// A handler for a button or a form, which ignores it until its action has finished.
export const once = (action) => async (event) => {
  const control = event.currentTarget;
  event.preventDefault();
  if (busy.has(control)) return;
  busy.add(control);
  try {
    await action(event);
  } finally {
    busy.delete(control);
  }
};

// Safari does not count taps, as it does clicks.
let lastClick = null;
const isSecondTap = ({ timeStamp, x, y }) =>
  lastClick !== null &&
  matchMedia("(pointer: coarse)").matches &&
  timeStamp - lastClick.timeStamp < DOUBLE_TAP_MS &&
  Math.hypot(x - lastClick.x, y - lastClick.y) < FINGER_PX;

function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}

// A double click or a held Enter would act again, or on whatever has taken the first target's place.
addEventListener(
  "click",
  (event) => {
    if (!event.detail) return; // It came from a key.
    if (event.target.closest("button, a") && (event.detail > 1 || isSecondTap(event))) swallow(event);
    lastClick = event;
  },
  { capture: true },
);
addEventListener("keydown", (event) => event.key === "Enter" && event.repeat && !event.shiftKey && swallow(event), {
  capture: true,
});
