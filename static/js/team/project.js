// The Project dialog and its pages. Most are the lead's.

/** @import {Child} from "../dom.js" */
/** @import {Session} from "../session.js" */

/** @typedef {(session: Session, redraw: () => Promise<void>) => Promise<Child[]>} Page */

import { api } from "../api.js";
import { field, form, show } from "../dialogs/modal.js";
import { noteTable } from "../dialogs/notes.js";
import { element } from "../dom.js";
import { adoptPage } from "./adopt.js";
import { dashboardPage, workPage } from "./dashboard.js";
import { exportPage } from "./export.js";
import { jobsPage } from "./jobs.js";
import { assignmentsPage, peoplePage } from "./people.js";
import { versionsPage } from "./versions.js";

/** @type {Page} */
async function notesPage(session) {
  const found = element("div", {}, noteTable(session, await api.notes("")));
  const search = form(
    "Search",
    async ({ one }) => found.replaceChildren(noteTable(session, await api.notes(one("search")))),
    field("Text or tag", "search"),
  );
  search.classList.add("inline");
  return [search, found];
}

/** @type {Record<string, Page>} */
const FOR_LEADS = {
  Dashboard: dashboardPage,
  Batches: workPage,
  Adopt: adoptPage,
  People: peoplePage,
  Jobs: jobsPage,
  Export: exportPage,
};
/** @type {Record<string, Page>} */
const FOR_ALL = { Assignments: assignmentsPage, Versions: versionsPage, Notes: notesPage };

/**
 * @param {Session} session
 * @param {string} [name]
 */
export async function showProject(session, name) {
  const pages = session.me.role === "lead" ? { ...FOR_LEADS, ...FOR_ALL } : FOR_ALL;
  const shown = name ?? Object.keys(pages)[0];
  const parts = await pages[shown](session, () => showProject(session, shown));
  const tabs = Object.keys(pages).map((it) =>
    element(
      "button.quiet",
      { role: "tab", "aria-selected": it === shown, onclick: () => showProject(session, it) },
      it,
    ),
  );
  show(
    session.project.name,
    element("nav.row", { role: "tablist", "aria-label": "Project" }, ...tabs),
    element("div.sheet.tall", {}, ...parts),
  );
}
