// The key reference, in which a click on a key changes it.

/** @import {Action} from "../keys.js" */
/** @import {Session} from "../session.js" */

import { button, element } from "../dom.js";
import { ACTIONS, DEFAULTS, keyOf, remap, resetKeys } from "../keys.js";
import { show } from "./modal.js";

const VIEWER_CONTROLS = {
  Click: "Open a marker, or use the tool",
  "Double-click": "Select a neuron",
  "Right-click": "Centre the view",
  Drag: "Pan, or turn in 3-D",
  Wheel: "Step through sections (also , and .)",
  "Ctrl+wheel": "Zoom",
  Space: "Enlarge the panel under the mouse",
  "Ctrl+V": "Go to what was copied",
};
const ANSWERING = 10;

/** @param {Session} session */
export function showKeys(session) {
  const redraw = () => (showKeys(session), session.render());
  /** @type {(heading: string, rows: [Node, string][]) => HTMLElement} */
  const group = (heading, rows) =>
    element(
      "div",
      {},
      element("h3", {}, heading),
      element("dl", {}, ...rows.flatMap(([key, does]) => [element("dt", {}, key), element("dd", {}, does)])),
    );
  /** @type {(action: Action) => [Node, string]} */
  const row = (action) => [keyButton(action, redraw), DEFAULTS[action][1]];
  show(
    "Keys",
    element(
      "div.key-groups",
      {},
      group("Review", ACTIONS.slice(0, ANSWERING).map(row)),
      group("Tools", ACTIONS.slice(ANSWERING).map(row)),
      group(
        "Viewer",
        Object.entries(VIEWER_CONTROLS).map(([key, does]) => [element("kbd", {}, key), does]),
      ),
    ),
    element(
      "div.row",
      {},
      element("span.grow.muted", {}, "Click a key to change it. This browser remembers your choice."),
      button("Restore the defaults", () => (resetKeys(), redraw())),
    ),
  );
}

/** @type {(action: Action, onChanged: () => void) => HTMLElement} */
function keyButton(action, onChanged) {
  const label = element("kbd", {}, keyOf(action));
  const made = element("button.key", { "aria-label": `Change the key for: ${DEFAULTS[action][1]}` }, label);
  const take = async (/** @type {KeyboardEvent} */ event) => {
    if (["Shift", "Control", "Alt", "Meta"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") return made.blur();
    remap(action, event);
    onChanged();
  };
  made.onclick = () => ([label.textContent, made.onkeydown] = ["Press a key", take]);
  made.onblur = () => ([label.textContent, made.onkeydown] = [keyOf(action), null]);
  return made;
}
