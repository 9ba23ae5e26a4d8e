// What the card says when no item is open, and what to do next.

/** @import {Child} from "../dom.js" */
/** @import {Session} from "../session.js" */

import { describeScope } from "../dialogs/scope.js";
import { button, element } from "../dom.js";
import { keyOf } from "../keys.js";
import { isRunning } from "../tracing.js";
import { plural } from "../wording.js";

const FINISHED = {
  merges: ["No candidate merges are left", "The split suspects show where neurons still end."],
  mergers: [
    "No flagged mergers are left",
    "A supervoxel is flagged where a membrane runs through it, or where it is shaped like two neurites.",
  ],
  suspects: ["No split suspects are left", "Every ending inside the volume has been continued or ruled on."],
  unsure: ["Nothing is marked unsure", "Items that you cannot call wait here for a second look."],
  checks: ["No checks wait for you", "A lead draws them at random. You are never given your own work."],
  neuron: ["Every flag and ending is dealt with", "Set the neuron's status above."],
};

/** @type {(heading: string, ...parts: Child[]) => HTMLElement} */
export const notice = (heading, ...parts) => element("div.empty", {}, element("h2", {}, heading), ...parts);
/** @type {(...parts: Child[]) => HTMLElement} */
const text = (...parts) => element("p", {}, ...parts);

/** @param {Session} session */
export function emptyState(session) {
  const { project, progress, tab, tracing } = session;
  const { trace } = tracing;
  const skipped = session.items.filter((item) => session.skipped.has(item.key)).length;
  const pick = button("Pick a segment to trace", () => tracing.setPicking("neuron"), {
    look: "primary",
    disabled: !session.canEdit,
  });
  if (!progress) return element("p.empty", {}, "Loading…");
  if (!project.supervoxels) {
    return notice(
      "There is no segmentation yet",
      text("Run ", element("code", {}, "pathfinder precompute"), " to make one. It appears here when it is ready."),
    );
  }
  if (session.version)
    return notice("A named version", text("Double-click a neuron, or go to an ID, to see it as it was."));
  if (tab === "neuron" && !session.subject) {
    return notice(
      "Work through one neuron",
      text(`Double-click it and press ${keyOf("neuron")}. Its flags and endings are listed here.`),
    );
  }
  if (skipped) {
    return notice(
      "You have reached the end",
      text(`You skipped ${plural(skipped, "item")}.`),
      button("Go through them again", () => session.reviewSkipped()),
    );
  }
  if (tab === "trace") {
    if (!trace)
      return notice(
        "Trace a neuron",
        text("Probe-EM follows a segment from its tips and offers each link for you to accept or reject."),
        pick,
      );
    if (isRunning(trace))
      return element("p.empty", {}, "Links appear here as they are verified. You can keep working meanwhile.");
    const heading = trace.links.length
      ? "Every link is reviewed"
      : trace.state === "failed"
        ? "The trace failed"
        : "No link was found";
    return notice(heading, pick);
  }
  if (
    ["merges", "mergers", "suspects"].includes(tab) &&
    !(tab === "suspects" ? progress.has_skeletons : progress.precomputed)
  ) {
    const command = element("code", {}, "pathfinder precompute");
    return notice(
      "No proposals yet",
      text(
        "Run ",
        command,
        ", or have a lead start it under Project, Jobs. The queues fill as soon as it ends; the tools work already.",
      ),
      pick,
    );
  }
  if (tab !== "neuron" && tab !== "checks" && describeScope(session.filter))
    return notice("No open item passes the filter");
  if (tab !== "neuron" && progress.queues[tab].open) {
    return notice("Nothing here is free", text("What is left is assigned to colleagues, or they have it open."));
  }
  const [heading, advice] = FINISHED[tab];
  return notice(heading, text(advice));
}
