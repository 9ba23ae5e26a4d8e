// What frames the work: the status line, the viewer's toolbar, the tabs and the latest edit.

/** @import {Session} from "../session.js" */

import { showAccount } from "../dialogs/account.js";
import { showShare } from "../dialogs/links.js";
import { bar, button, dot, element, fill } from "../dom.js";
import { keyOf } from "../keys.js";
import { COLOURS } from "../scene.js";
import { showProject } from "../team/project.js";
import { ANNOTATION_LAYERS, NOTES_LAYER } from "../viewer_state.js";
import { count, describe } from "../wording.js";
import { commandButton } from "./card.js";

const LAYOUTS = { "4panel": "Four views", "xy-3d": "EM + 3-D", "3d": "3-D" };
const LAYERS = [
  ["Segments", "Segments", COLOURS.first],
  ["Merges", ANNOTATION_LAYERS.merges, COLOURS.merges],
  ["Mergers", ANNOTATION_LAYERS.mergers, COLOURS.mergers],
  ["Suspects", ANNOTATION_LAYERS.suspects, COLOURS.suspects],
  ["Notes", NOTES_LAYER, COLOURS.notes],
];
/** @type {Record<Session["tab"], string>} */
const TABS = {
  merges: "Merges",
  mergers: "Mergers",
  suspects: "Suspects",
  unsure: "Unsure",
  checks: "Checks",
  neuron: "Neuron",
  trace: "Trace",
};

/** @param {Session} session */
export function renderStatus(session) {
  const { project, progress, online, editing } = session;
  const { open = 0, total = 0 } = progress?.queues.merges ?? {};
  const [state, colour] = !online
    ? ["Reconnecting…", "reject"]
    : editing.saving.size
      ? ["Saving…", "unsure"]
      : ["Connected", "accept"];
  fill(
    "status",
    element("span.project.clipped", {}, project.name),
    project.synthetic &&
      element("span.badge.unsure", { title: "This volume was generated. It is not real EM." }, "Synthetic tissue"),
    element(
      "span.row.grow.tally",
      {},
      total > 0 && bar(1 - open / total),
      total > 0 && element("span.muted.clipped", {}, `${count(total - open)} of ${count(total)} merges settled`),
      progress && element("span.badge.accept", {}, `${count(progress.decisions.accept)} accepted`),
      progress && element("span.badge.reject", {}, `${count(progress.decisions.reject)} rejected`),
    ),
    element("span.row.muted", { id: "connection" }, element(`span.dot.${colour}`), state),
    commandButton(session, "Go to", "goTo"),
    button("Share", () => showShare(session)),
    button("Project", () => showProject(session)),
    commandButton(session, "Keys", "keys"),
    element(
      "button.quiet.me",
      { onclick: () => showAccount(session), title: "Your account" },
      element("span.clipped", {}, session.me.name),
    ),
  );
}

/** @param {Session} session */
export function renderToolbar(session) {
  const { viewer, tracing, tool, canEdit, canPreview } = session;
  /** @type {(name: string, isAllowed: boolean) => {look: string, disabled: boolean}} */
  const state = (name, isAllowed) => ({ look: tool?.name === name ? "primary" : "", disabled: !isAllowed });
  const names = Object.keys(LAYOUTS);
  const nextLayout = () => (viewer.layout = names[(names.indexOf(viewer.layout) + 1) % names.length]);
  fill(
    "toolbar",
    commandButton(session, "Merge", "merge", state("Merge", canEdit)),
    commandButton(session, "Split", "split", state("Split", canPreview)),
    commandButton(session, "Path", "path", state("Path", canPreview)),
    commandButton(session, "Note", "note", state("Note", canEdit)),
    button(tracing.picking ? "Click…" : "Trace", () => tracing.setPicking(tracing.picking ? null : "neuron"), {
      key: keyOf(tracing.picking ? "escape" : "trace"),
      look: tracing.picking ? "primary" : "",
      disabled: !canEdit,
    }),
    element("span.grow"),
    ...LAYERS.map(([label, name, colour]) =>
      element(
        "button.quiet",
        { "aria-pressed": viewer.isVisible(name), onclick: () => viewer.toggle(name), title: `Hide or show: ${name}` },
        dot(colour),
        label,
      ),
    ),
    element(
      "button",
      { onclick: nextLayout, title: "Change the layout" },
      LAYOUTS[/** @type {keyof typeof LAYOUTS} */ (viewer.layout)] ?? "Layout",
    ),
  );
}

/** @type {(session: Session, tab: Session["tab"]) => number | undefined} */
function waitingIn({ tracing, progress, items, ...session }, tab) {
  if (tab === "trace") return tracing.trace?.links.filter((link) => link.status === "open").length;
  if (tab === "neuron") return session.tab === tab && session.subject ? items.length : undefined;
  return progress?.queues[tab].open;
}

/** @param {Session} session */
export function renderTabs(session) {
  const tabs = /** @type {Session["tab"][]} */ (Object.keys(TABS)).filter(
    (tab) => tab !== "checks" || session.tab === tab || waitingIn(session, tab),
  );
  fill(
    "tabs",
    ...tabs.map((tab) => {
      const [waiting, disabled] = [waitingIn(session, tab), Boolean(session.version)];
      const properties = {
        role: "tab",
        "aria-selected": tab === session.tab && !disabled,
        disabled,
        onclick: () => session.showTab(tab),
      };
      return element(
        "button",
        properties,
        TABS[tab],
        element("small", {}, waiting === undefined ? "–" : count(waiting)),
      );
    }),
  );
}

/** @param {Session} session */
export function renderLastEdit(session) {
  const { last_edit: edit, last_undone: undone } = (session.canEdit && session.progress) || {};
  const [outcome, subject] = edit
    ? describe(edit)
    : ["", session.canEdit ? "Each answer is saved as you give it." : "You can look, but not edit."];
  fill(
    "last-edit",
    edit && element(`span.badge.${edit.action}`, {}, outcome),
    element("span.grow.clipped.muted", {}, subject),
    edit && commandButton(session, "Undo", "undo"),
    undone && commandButton(session, "Redo", "redo"),
  );
}
