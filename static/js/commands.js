// What each key does. The buttons call the same functions.

/** @import {Action} from "./keys.js" */
/** @import {Item} from "./types.js" */
/** @import {Session} from "./session.js" */

import { seedsOf } from "./api.js";
import { showGoTo } from "./dialogs/links.js";
import { showKeys } from "./dialogs/keys.js";
import { showNewNote } from "./dialogs/notes.js";
import { layerOf } from "./scene.js";
import { isAnswerable } from "./session.js";
import { toast } from "./toasts.js";
import { MergeTool } from "./tools/merge.js";
import { PathTool } from "./tools/path.js";
import { SplitTool } from "./tools/split.js";

/** @type {Record<Action, (session: Session) => unknown>} */
export const COMMANDS = {
  accept: ({ editing }) => editing.decide("accept"),
  reject: ({ editing }) => editing.decide("reject"),
  unsure: ({ editing }) => editing.decide("unsure"),
  volumeExit: ({ editing }) => editing.decide("reject", "volume-exit"),
  imageDefect: ({ editing }) => editing.decide("reject", "image-defect"),
  skip: (session) => session.skip(),
  undo: ({ editing }) => editing.undo(),
  redo: ({ editing }) => editing.redo(),
  next: (session) => session.step(1),
  previous: (session) => session.step(-1),
  merge,
  split,
  removeSeed: ({ tool }) => tool instanceof SplitTool && tool.removeLast(),
  path: (session) => session.canPreview && session.setTool(new PathTool(session)),
  note: (session) =>
    session.canEdit && showNewNote(session, session.viewer.pointed()?.click ?? { point_xyz: session.viewer.position }),
  neuron: workOnNeuron,
  trace: (session) => trace(session, "neuron"),
  traceTip: (session) => trace(session, "tip"),
  goTo: showGoTo,
  colours: ({ viewer }) => viewer.toggle("Segments"),
  escape: (session) => session.setTool(null),
  keys: showKeys,
};

/** @param {Item} suspect */
const endingOf = (suspect) => ({ point_xyz: suspect.points_xyz[0], neuron: suspect.supervoxels[0] });

/** @param {Session} session At a split suspect, its ending is the first of the two clicks. */
async function merge(session) {
  const { current } = session;
  if (!session.canEdit) return;
  session.setTool(new MergeTool(session));
  if (current && layerOf(current) === "suspects" && isAnswerable(current)) {
    await session.tool?.click(endingOf(current));
  }
}

/** @param {Session} session At a merger flag, it starts from the proposed cut. */
async function split(session) {
  const { tool, current, proposedCut: cut } = session;
  if (tool instanceof SplitTool) return tool.setColour();
  if (!session.canPreview) return;
  const flag = current?.kind === "merger" && isAnswerable(current) ? current.key : undefined;
  session.setTool(new SplitTool(session, flag && cut && cut !== "loading" ? seedsOf(cut) : [[], []], flag));
  await session.tool?.update();
}

/** @param {Session} session */
async function workOnNeuron(session) {
  const neuron = session.selection?.neuron ?? session.current?.neurons[0];
  if (session.version) return;
  await (neuron ? session.workOn(neuron.neuron_id) : toast("Double-click a neuron first."));
}

/**
 * What is under the mouse, or else the open split suspect, or else what is clicked next.
 * @type {(session: Session, extent: "neuron" | "tip") => unknown}
 */
function trace({ viewer, tracing, current, canEdit }, extent) {
  if (!canEdit) return;
  const isAtEnding = extent === "tip" && current && layerOf(current) === "suspects";
  const click = isAtEnding ? endingOf(current) : viewer.pointed()?.click;
  return click ? tracing.start(extent, click.point_xyz, click.neuron) : tracing.setPicking(extent);
}
