// Which key does what. The defaults are ones that Neuroglancer leaves free, with the answers under the left hand.

/** @typedef {keyof typeof DEFAULTS} Action */

const STORAGE_NAME = "pathfinder-keys";
// Neuroglancer binds physical keys, whatever is printed on them.
const VIEWERS_OWN = /^(Key[ABEHLNORSVXZ]|Digit[1-9]|Space|Enter|Backspace|Arrow.*|Comma|Period|Bracket.*|Backslash)$/;
const NEEDED_ELSEWHERE = /^(Tab|F\d+|Dead|CapsLock)$/;

export const DEFAULTS = {
  accept: ["F", "Accept, or make the merge or split"],
  reject: ["D", "Reject"],
  unsure: ["C", "Mark unsure"],
  volumeExit: ["=", "Close an ending as a volume exit"],
  imageDefect: ["'", "Close an ending as an image defect"],
  skip: ["W", "Skip"],
  undo: ["Q", "Undo (also Ctrl+Z)"],
  redo: ["U", "Redo (also Ctrl+Shift+Z)"],
  next: ["J", "Next item"],
  previous: ["K", "Previous item"],
  merge: ["I", "Merge by hand"],
  split: ["P", "Split, then swap the seeds' colour"],
  removeSeed: ["Delete", "Remove the last seed"],
  path: ["-", "Find a path"],
  note: [";", "Leave a note under the mouse"],
  neuron: ["0", "Work through the shown neuron"],
  trace: ["T", "Trace the neuron under the mouse"],
  traceTip: ["Y", "Trace only from one tip"],
  goTo: ["/", "Go to an ID, a point or a link"],
  colours: ["G", "Hide or show the colours"],
  escape: ["Escape", "Put the tool down"],
  keys: ["?", "Show these keys"],
};
export const ACTIONS = /** @type {Action[]} */ (Object.keys(DEFAULTS));

/** @type {Partial<Record<Action, string>>} */
let remapped = JSON.parse(localStorage.getItem(STORAGE_NAME) ?? "{}");

/** @param {Action} action */
const boundTo = (action) => remapped[action] ?? DEFAULTS[action][0];
/** @param {Action} action As a button shows it. */
export const keyOf = (action) => ({ Escape: "Esc", Delete: "Del" })[boundTo(action)] ?? boundTo(action);
/** @param {KeyboardEvent} event */
const nameOf = ({ key }) => (key.length === 1 ? key.toUpperCase() : key);
/** @param {KeyboardEvent} event Shift with a letter picks one of Neuroglancer's tools. */
const isPlain = (event) =>
  !event.ctrlKey && !event.metaKey && !event.altKey && !(event.shiftKey && /^Key/.test(event.code));

/**
 * If the key is in use, the two actions swap.
 * @param {Action} action
 * @param {KeyboardEvent} event
 */
export function remap(action, event) {
  const name = nameOf(event);
  if (!isPlain(event) || NEEDED_ELSEWHERE.test(name))
    throw new Error("Choose a key of its own, without Ctrl, Alt or Shift.");
  if (VIEWERS_OWN.test(event.code)) throw new Error(`Neuroglancer uses ${name.trim() || "Space"}; choose another key.`);
  const other = ACTIONS.find((it) => boundTo(it) === name);
  store({ ...remapped, ...(other && { [other]: boundTo(action) }), [action]: name });
}

export const resetKeys = () => store({});

/** @param {typeof remapped} keys */
function store(keys) {
  localStorage.setItem(STORAGE_NAME, JSON.stringify((remapped = keys)));
}

/** @param {Event} event A dialog's field keeps the focus for a moment after it has closed. */
export const isTyping = ({ target }) =>
  /** @type {Element} */ (target).matches?.(":is(input, textarea, select, [contenteditable]):not(dialog *)") ||
  Boolean(document.querySelector("dialog[open]"));

/**
 * Key events do not cross a frame's edge, so both windows are listened to.
 * @param {Window[]} windows
 * @param {(action: Action) => unknown} run
 */
export function bindKeys(windows, run) {
  const onKey = (/** @type {KeyboardEvent} */ event) => {
    const name = nameOf(event);
    const isUndo = (event.ctrlKey || event.metaKey) && !event.altKey && name === "Z";
    const action = isUndo
      ? event.shiftKey
        ? "redo"
        : "undo"
      : isPlain(event) && ACTIONS.find((it) => boundTo(it) === name);
    if (!action || isTyping(event)) return;
    event.preventDefault();
    event.stopPropagation();
    // Holding a key down must not answer a run of items unseen.
    if (!event.repeat) run(action);
  };
  for (const target of windows) target.addEventListener("keydown", onKey, true);
}
