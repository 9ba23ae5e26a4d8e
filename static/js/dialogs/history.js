// A neuron's history, lineage and notes.

/** @import {Session} from "../session.js" */
/** @import {Ancestor} from "../types.js" */

import { api } from "../api.js";
import { button, element } from "../dom.js";
import { count, describe, moment, plural } from "../wording.js";
import { close, show, table } from "./modal.js";
import { noteTable } from "./notes.js";

const EDITS_LISTED = 200;

/** @param {Ancestor[]} neurons */
const named = (neurons) => neurons.map((it) => `${it.neuron_id} (${count(it.supervoxels)})`).join(" + ");

/** @type {(session: Session, neuronId: string) => Promise<void>} */
export async function showHistory(session, neuronId) {
  const record = await api.record(neuronId, EDITS_LISTED);
  const rows = record.history.map((edit) => {
    const { edit_id: editId, point_xyz: point, undone, action } = edit;
    const verb = undone ? "redo" : "undo";
    const turn = () =>
      session.editing.save(
        verb,
        () => api[verb](editId, session.revision),
        () => showHistory(session, neuronId),
      );
    const isTurnable = session.canUndo(edit) && !["undo", "redo"].includes(action);
    return [
      String(editId),
      element(undone ? "s.muted" : "span", {}, describe(edit).join(": ")),
      `${edit.author}, ${moment(edit.time)}`,
      edit.before.length > 0 && element("span.lineage", {}, `${named(edit.before)} → ${named(edit.after)}`),
      element(
        "div.row",
        {},
        point && button("Show", () => (close(), (session.viewer.position = point))),
        isTurnable && button(undone ? "Redo" : "Undo", turn),
      ),
    ];
  });
  show(
    `Neuron ${record.neuron_id}`,
    element(
      "div.sheet",
      {},
      record.notes.length > 0 && noteTable(session, record.notes),
      element("h3", {}, `${plural(record.edits, "edit")}, newest first`),
      table(["Edit", "What", "By", "Neurons (supervoxels)", ""], rows, "Nobody has edited this neuron."),
    ),
  );
}
