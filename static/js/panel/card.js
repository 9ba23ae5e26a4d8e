// The card: the tool in hand, the current item with its evidence and answers, a selected neuron, or why there is none.

/** @import {Action} from "../keys.js" */
/** @import {Item, ItemDetail, Selection} from "../types.js" */
/** @import {Session} from "../session.js" */

import { COMMANDS } from "../commands.js";
import { showHistory } from "../dialogs/history.js";
import { button, element, fill } from "../dom.js";
import { keyOf } from "../keys.js";
import { COLOURS, itemNeurons, layerOf } from "../scene.js";
import { isAnswerable } from "../session.js";
import { OUTCOMES, percent, place, wordsFor } from "../wording.js";
import { emptyState } from "./empty.js";
import { evidenceTable, linkEvidence } from "./evidence.js";
import { neuronRows, splitSummary, warningList } from "./parts.js";

/** @type {(session: Session, label: string, action: Action, options?: {look?: string, disabled?: boolean}) => HTMLElement} */
export const commandButton = (session, label, action, options) =>
  button(label, () => COMMANDS[action](session), { key: keyOf(action), ...options });

/** @param {Session} session */
export function renderCard(session) {
  const { tool, current, selection } = session;
  if (tool) fill("card", ...tool.card());
  else if (current) fill("card", ...itemCard(session, current));
  else fill("card", ...(selection ? selectionCard(session, selection) : [emptyState(session)]));
}

/** @type {(session: Session, item: ItemDetail) => import("../dom.js").Child[]} */
function itemCard(session, item) {
  const [words, { proposedCut: cut, changed }] = [wordsFor(item), session];
  const [isOpen, isCheck] = [isAnswerable(item), item.source === "check"];
  const heading = element(
    "div.grow",
    {},
    element("h3", {}, `${words.name} · ${place(item.points_xyz[0])}`),
    element("h2", {}, words.question),
  );
  const probability = element(
    "div.probability",
    { title: item.source },
    percent(item.probability),
    element("small", {}, words.score),
  );
  const blind = "The two supervoxels are shown alone, with no score and no earlier answer. Yours changes no neuron.";
  return [
    element("div.row", { "data-item": item.key }, heading, !isCheck && probability),
    isOpen && cut && cut !== "loading" ? splitSummary(cut) : neuronRows(itemNeurons(item)),
    isCheck ? element("p.muted", {}, blind) : item.trace_id ? linkEvidence(session, item) : evidenceTable(item),
    isOpen && layerOf(item) === "suspects" && partners(session, item),
    isOpen &&
      item.kind === "merger" &&
      !cut &&
      element("p.muted", {}, "No neck or membrane suggests a cut. Place seeds to make one."),
    isOpen && warningList(item),
    isOpen && changed && element("p.warning", {}, "Another edit has just changed what is shown here. Look again."),
    isOpen && item.holder && element("p.warning", {}, `${item.holder} has this item open.`),
    isOpen ? answers(session, item) : outcome(session, item),
  ];
}

/** @type {(session: Session, suspect: ItemDetail) => HTMLElement} */
function partners(session, { partners: merges, neurons: [own] }) {
  if (!merges.length) return element("p.muted", {}, "No candidate merge is open here.");
  const row = (/** @type {Item} */ { key, supervoxels, probability }) =>
    element(
      "button",
      { "data-partner": key, onclick: () => session.open(key), title: "Review this merge" },
      element("span.grow.clipped", {}, `With ${supervoxels.find((id) => !own.supervoxels.includes(id))}`),
      percent(probability),
    );
  return element("div.partners", {}, ...merges.map(row));
}

/** @type {(session: Session, item: ItemDetail) => HTMLElement} */
function answers(session, item) {
  const [words, { proposedCut: cut }] = [wordsFor(item), session];
  const disabled = !session.canEdit || Boolean(item.holder) || session.editing.saving.has(item.key);
  /** @type {(label: string, action: Action, look?: string, isOff?: boolean) => HTMLElement} */
  const answer = (label, action, look, isOff = false) =>
    commandButton(session, label, action, { look, disabled: disabled || isOff });
  const accept = cut === "loading" ? "Finding a cut…" : cut ? "Cut as shown" : words.accept;
  const more = {
    merges: [],
    mergers: [answer(cut ? "Adjust the cut" : "Place seeds", "split", "wide", cut === "loading")],
    suspects: [
      answer("Volume exit", "volumeExit"),
      answer("Image defect", "imageDefect"),
      answer("Trace from here", "traceTip"),
      answer("Merge by hand", "merge"),
    ],
  };
  return element(
    "div.answers",
    {},
    answer(words.reject, "reject", "reject"),
    answer(accept, "accept", "accept", cut === "loading"),
    ...more[layerOf(item)],
    answer("Unsure", "unsure", "", item.status === "unsure"),
    commandButton(session, "Skip", "skip"),
  );
}

/** @type {(session: Session, item: ItemDetail) => HTMLElement} */
function outcome(session, { status, warnings }) {
  return element(
    "div.row.outcome",
    {},
    element(`strong.grow.${status}`, {}, OUTCOMES[status]),
    session.canEdit && warnings.rejected && button("Merge anyway…", () => session.editing.decide("accept")),
    commandButton(session, "Next item", "skip"),
  );
}

/** @type {(session: Session, selection: Selection) => import("../dom.js").Child[]} */
function selectionCard(session, { neuron, supervoxel, volume_um3: volume }) {
  const disabled = !session.canEdit;
  const trace = (/** @type {"neuron" | "tip"} */ extent) =>
    session.selection && session.tracing.start(extent, session.selection.point_xyz, session.selection.supervoxel);
  return [
    element("div", {}, element("h3", {}, "Selected"), element("h2", {}, `Supervoxel ${supervoxel}`)),
    neuronRows([{ neuron, colour: COLOURS.first }]),
    element("p.muted", {}, `The neuron's volume is ${volume.toPrecision(3)} µm³.`),
    !session.version &&
      element(
        "div.answers",
        {},
        commandButton(session, "Work through it", "neuron", { look: "primary" }),
        button("History and notes", () => session.selection && showHistory(session, session.selection.supervoxel)),
        button("Trace this neuron", () => trace("neuron"), { disabled }),
        button("Trace the nearest tip", () => trace("tip"), { disabled }),
        commandButton(session, "Back to the queue", "skip", { look: "wide" }),
      ),
  ];
}
