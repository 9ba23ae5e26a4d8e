// Accounts, and what is assigned to whom.

/** @import {Page} from "./project.js" */

import { NEW_PASSWORD, OWNER } from "../dialogs/account.js";
import { asOptions, choice, confirm, field, form, select, show, table } from "../dialogs/modal.js";
import { describeScope, scopeFields, scopeFrom } from "../dialogs/scope.js";
import { button, element } from "../dom.js";
import { teamApi } from "./api.js";

const ROLES = { viewer: "Viewer", proofreader: "Proofreader", lead: "Lead" };

/** @type {Page} */
export async function peoplePage(_, redraw) {
  const rows = (await teamApi.accounts()).map(({ name, role }) => {
    const onchange = (/** @type {Event} */ { target }) =>
      teamApi.changeAccount(name, { role: /** @type {HTMLSelectElement} */ (target).value }).finally(redraw);
    const setPassword = () =>
      show(
        `A new password for ${name}`,
        form(
          "Set",
          ({ one }) => teamApi.changeAccount(name, { password: one("new") }).then(redraw),
          field("Password", "new", { ...NEW_PASSWORD, autofocus: true }),
        ),
      );
    const remove = async () => {
      if (await confirm(`Remove ${name}?`, ["Their edits stay, and their assignments go back to everyone."], "Remove"))
        await teamApi.removeAccount(name);
      await redraw();
    };
    return [
      name,
      select(ROLES, { "aria-label": `Role of ${name}`, onchange }, role),
      element("div.row", {}, button("New password…", setPassword), button("Remove…", remove)),
    ];
  });
  const add = form(
    "Add",
    ({ one }) => teamApi.addAccount(one("name"), one("password"), one("role")).then(redraw),
    field("Name", "name", { required: true, maxLength: 60 }),
    field("Password", "password", NEW_PASSWORD),
    choice("Role", "role", ROLES, "proofreader"),
  );
  add.classList.add("inline");
  return [
    add,
    table(
      ["Name", "Role", ""],
      rows,
      "There are no accounts yet. People sign in at this page's address, without the token.",
    ),
  ];
}

/** @type {Page} */
export async function assignmentsPage(session, redraw) {
  const isLead = session.me.role === "lead";
  const rows = (await teamApi.assignments()).map(({ id, name, scope }) => [
    name,
    describeScope(scope) || "Everything",
    isLead && button("End", () => teamApi.unassign(id).then(redraw)),
  ]);
  const list = table(
    ["Person", "Items", ""],
    rows,
    "Nothing is assigned. Assigned items come first in that person's queues, and leave everyone else's.",
  );
  if (!isLead) return [list];
  const names = (await teamApi.accounts()).filter(({ role }) => role !== "viewer").map(({ name }) => name);
  const person = choice("Person", "name", asOptions([...names, OWNER]));
  return [
    list,
    form(
      "Assign",
      (values) => teamApi.assign(values.one("name"), scopeFrom(values)).then(redraw),
      person,
      ...scopeFields(session, {}),
    ),
  ];
}
