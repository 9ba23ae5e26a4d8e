// The person's own account.

/** @import {Session} from "../session.js" */

import { button, element } from "../dom.js";
import { teamApi } from "../team/api.js";
import { toast } from "../toasts.js";
import { close, field, form, show } from "./modal.js";

export const OWNER = "owner";
export const NEW_PASSWORD = { type: "password", autocomplete: "new-password", minLength: 8, required: true };

/** @param {Session} session */
export function showAccount({ me }) {
  const change = form(
    "Change password",
    ({ one }) => teamApi.changePassword(one("old"), one("new")).then(() => (close(), toast("Changed."))),
    field("Present password", "old", { type: "password", autocomplete: "current-password", required: true }),
    field("New password", "new", NEW_PASSWORD),
  );
  show(
    `${me.name}, a ${me.role}`,
    me.name === OWNER
      ? element(
          "p.muted",
          {},
          "Everyone who has the server's link is the owner. Give colleagues accounts under Project, People.",
        )
      : change,
    button("Sign out", () => teamApi.signOut().then(() => location.reload())),
  );
}
