// Writing a note, and reading notes.

/** @import {Session} from "../session.js" */
/** @import {Click, Note} from "../types.js" */

import { api } from "../api.js";
import { button, element } from "../dom.js";
import { goTo } from "../links.js";
import { moment, place } from "../wording.js";
import { close, field, form, show, table } from "./modal.js";

/** @type {(session: Session, click: Click) => void} */
export function showNewNote(session, click) {
  /** @type {Parameters<typeof form>[1]} */
  const submit = ({ one }) => {
    const tags = one("tags")
      .split(/[,;]/)
      .map((tag) => tag.trim())
      .filter(Boolean);
    return session.editing.save("note", () => api.note(click, one("text"), tags, session.revision), close);
  };
  const text = field("Note", "text", { autofocus: true, rows: 3, maxLength: 2000 }, "textarea");
  show(`Note at ${place(click.point_xyz)}`, form("Save", submit, text, field("Tags, with commas between", "tags")));
}

/** @type {(session: Session, note: Note) => void} */
export const showNote = (session, note) => show("Note", noteTable(session, [note]));

/** @type {(session: Session, notes: Note[]) => HTMLElement} */
export function noteTable(session, notes) {
  const rows = notes.map((note) => {
    const remove = () => session.editing.save("note", () => api.undo(note.edit_id, session.revision), close);
    return [
      element("div.note", {}, note.text, ...note.tags.map((tag) => element("span.badge.tag", {}, tag))),
      `${note.author}, ${moment(note.time)}`,
      button(place(note.point_xyz), () => (close(), goTo(session, note.point_xyz.map((it) => it.toFixed(2)).join()))),
      session.canUndo(note) && button("Remove", remove),
    ];
  });
  return table(["Note", "By", "At", ""], rows, "There are no notes.");
}
