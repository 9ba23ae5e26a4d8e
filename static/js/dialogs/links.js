// Sharing the view, and going somewhere.

/** @import {Session} from "../session.js" */

import { element } from "../dom.js";
import { goTo, shareLink } from "../links.js";
import { toast } from "../toasts.js";
import { close, field, form, show } from "./modal.js";

/** @param {Session} session */
export function showGoTo(session) {
  const where = field("An ID of any age, a point as x, y, z, or a link from here or from Neuroglancer", "where", {
    autofocus: true,
    required: true,
  });
  show(
    "Go to",
    form("Go", ({ one }) => goTo(session, one("where")).then(close), where),
  );
}

/** @param {Session} session */
export async function showShare(session) {
  const link = shareLink(session);
  const onfocus = (/** @type {Event} */ { target }) => /** @type {HTMLInputElement} */ (target).select();
  show(
    "Share this view",
    field("Link", "link", { value: link, readOnly: true, autofocus: true, onfocus }),
    element("p.muted", {}, "It holds no password; whoever opens it signs in as themselves."),
  );
  // Plain HTTP has no clipboard except on localhost. The link is selected for Ctrl+C anyway.
  await navigator.clipboard?.writeText(link).then(
    () => toast("Copied."),
    () => {},
  );
}
