// The Trace tab's heading: which trace is shown, how it stands, and what can be done with it as a whole.

/** @import {Trace} from "../types.js" */
/** @import {Session} from "../session.js" */
/** @import {Tracing} from "../tracing.js" */

import { button, element } from "../dom.js";
import { isRunning } from "../tracing.js";
import { count, plural } from "../wording.js";

/** @param {Session} session */
export function traceHeading({ tracing, editing, canEdit }) {
  const { trace } = tracing;
  if (!trace) return [modeSwitch(tracing)];
  return [
    chooser(tracing, trace),
    element(
      "div.row",
      {},
      isRunning(trace) && element("span.spinner"),
      element(trace.state === "failed" ? "p.reject" : "p.muted", { "data-trace": trace.state }, standing(trace)),
    ),
    element(
      "div.row",
      {},
      modeSwitch(tracing),
      isRunning(trace)
        ? button("Cancel", () => tracing.cancel(), { disabled: !canEdit })
        : button("Trace again", () => tracing.start("neuron", undefined, tracing.trace?.seed), { disabled: !canEdit }),
      button(`Accept all ${count(trace.acceptable)}`, () => tracing.acceptAll(), {
        look: "primary",
        disabled: !trace.acceptable || editing.saving.size > 0 || !canEdit,
      }),
    ),
  ];
}

/** @param {Trace} trace */
function standing({ state, message, links, verified }) {
  if (state === "loading") return "Loading SAM 2; the first trace ever also downloads it…";
  if (state === "failed") return message;
  const doubtful = links.filter((link) => !link.followed).length;
  const found = `${plural(links.length - doubtful, "link")} followed and ${count(doubtful)} doubtful`;
  return `${found}, of ${plural(verified, "candidate")}. ${message}`;
}

/**
 * @param {Tracing} tracing
 * @param {Trace} shown
 */
function chooser(tracing, shown) {
  const listed = tracing.stored.some((it) => it.trace_id === shown.trace_id)
    ? tracing.stored
    : [shown, ...tracing.stored];
  const options = listed.map(({ trace_id: id, seed, author }) =>
    element("option", { value: id, defaultSelected: id === shown.trace_id }, `Trace ${id} from ${seed}, by ${author}`),
  );
  const onchange = (/** @type {Event} */ { target }) => {
    const select = /** @type {HTMLSelectElement} */ (target);
    select.blur();
    return tracing.choose(Number(select.value));
  };
  return element("select", { "aria-label": "Stored traces", onchange }, ...options);
}

/** @param {Tracing} tracing */
function modeSwitch(tracing) {
  const onclick = () => ((tracing.trainingFree = !tracing.trainingFree), tracing.session.render());
  const title = "New traces use SAM 2 alone, for tissue that SENSE and SHAPE were not trained on";
  return element(
    "span.grow",
    {},
    element("button.quiet", { "aria-pressed": tracing.trainingFree, onclick, title }, "Training-free"),
  );
}
