// Named versions, and the tables of each.

/** @import {Page} from "./project.js" */

import { close, field, form, table } from "../dialogs/modal.js";
import { button, element } from "../dom.js";
import { count, moment } from "../wording.js";
import { teamApi } from "./api.js";

const TABLES = ["mapping", "decisions", "notes"];

/** @type {Page} */
export async function versionsPage(session, redraw) {
  /** @type {(version: string | null) => HTMLElement[]} */
  const actions = (version) => [
    element(
      "div.row",
      {},
      ...TABLES.map((what) =>
        element(
          "a",
          { href: teamApi.exportUrl(what, version), download: `${version ?? session.project.name} ${what}.csv` },
          what,
        ),
      ),
    ),
    button("View", () => (close(), session.showVersion(version)), { disabled: version === session.version }),
  ];
  const named = (await teamApi.versions())
    .toReversed()
    .map((it) => [it.name, count(it.revision), `${it.author}, ${moment(it.time)}`, ...actions(it.name)]);
  const add = form(
    "Name this version",
    ({ one }) => teamApi.nameVersion(one("name")).then(redraw),
    field("A name for today's state", "name", { required: true, maxLength: 60 }),
  );
  add.classList.add("inline");
  return [
    session.me.role === "lead" && add,
    table(
      ["Version", "Up to edit", "Named by", "CSV", ""],
      [["Today", count(session.revision), "", ...actions(null)], ...named],
      "",
    ),
  ];
}
