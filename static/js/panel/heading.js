// What stands above the card: the trace, the neuron being worked through, the version on view, or the filter.

/** @import {Session} from "../session.js" */
/** @import {Status} from "../types.js" */

import { showHistory } from "../dialogs/history.js";
import { select } from "../dialogs/modal.js";
import { describeScope } from "../dialogs/scope.js";
import { button, element, fill } from "../dom.js";
import { showProject } from "../team/project.js";
import { STATUSES, plural } from "../wording.js";
import { traceHeading } from "./trace.js";

/** @param {Session} session */
export function renderHeading(session) {
  const { version, tab } = session;
  /** @type {(text: string, action: Node) => HTMLElement} */
  const banner = (text, action) => element("div.row", {}, element("span.grow.unsure", {}, text), action);
  const filter = tab !== "checks" && describeScope(session.filter);
  if (version)
    fill(
      "heading",
      banner(
        `Viewing the version “${version}”`,
        button("Back to today", () => session.showVersion(null)),
      ),
    );
  else if (tab === "trace") fill("heading", ...traceHeading(session));
  else if (tab === "neuron") fill("heading", ...neuronHeading(session));
  else
    fill(
      "heading",
      filter &&
        banner(
          `Only: ${filter}`,
          button("Show all", () => session.setFilter({})),
        ),
      tab === "merges" && poorModelsNotice(session),
    );
}

/** @param {Session} session */
function poorModelsNotice(session) {
  const { answers = 0, overruled = 0, expected = 0, is_poor: isPoor } = session.progress?.suitability ?? {};
  if (!isPoor) return null;
  const isLead = session.me.role === "lead";
  const share = (/** @type {number} */ some) => `${Math.round((100 * some) / answers)}%`;
  const facts = `${share(overruled)} of the last ${answers} answers overruled them, where ${share(expected)} would be usual.`;
  return element(
    "div.row",
    { id: "poor-models" },
    element(
      "span.grow",
      {},
      element("span.unsure", {}, "The models do not suit this data. "),
      element("span.muted", {}, facts, !isLead && " A lead can have them learn from your work."),
    ),
    isLead && button("Retrain…", () => showProject(session, "Jobs")),
  );
}

/** @param {Session} session */
function neuronHeading(session) {
  if (!session.subject) return [];
  const { selection, record } = session.subject;
  const { standing, somas, notes } = record;
  const facts = [
    plural(selection.neuron.supervoxels.length, "supervoxel"),
    somas && plural(somas, "soma"),
    notes.length && plural(notes.length, "note"),
    standing && `status by ${standing.author}${standing.is_outdated ? ", but edited since" : ""}`,
  ];
  const onchange = (/** @type {Event} */ { target }) => {
    const chooser = /** @type {HTMLSelectElement} */ (target);
    const status = /** @type {Status} */ (chooser.value);
    // It goes on showing the saved status until the new one is saved.
    chooser.value = session.subject?.record.standing?.status ?? "";
    chooser.blur();
    return session.editing.setStatus(status);
  };
  const options =
    standing && !standing.is_outdated
      ? STATUSES
      : { "": standing ? `Was: ${STATUSES[standing.status]}` : "Set its status…", ...STATUSES };
  return [
    element("h2.clipped", {}, `Neuron ${record.neuron_id}`),
    element("p.muted", {}, facts.filter(Boolean).join(" · ")),
    element(
      "div.row",
      {},
      select(
        options,
        { className: "grow", "aria-label": "Status", disabled: !session.canEdit, onchange },
        standing?.is_outdated ? "" : standing?.status,
      ),
      button("History and notes", () => session.subject && showHistory(session, session.subject.selection.supervoxel)),
    ),
  ];
}
