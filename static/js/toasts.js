// Brief messages over the viewer.

import { byId, element } from "./dom.js";

/**
 * @param {string} message
 * @param {"note" | "error"} kind
 */
export function toast(message, kind = "note") {
  const region = byId("toasts");
  for (const old of [...region.children]) if (old.textContent === message) old.remove();
  const shown = region.appendChild(element(`div.toast.${kind}`, {}, message));
  // Shown afresh, it lies above any dialog.
  region.togglePopover(false);
  region.togglePopover(true);
  setTimeout(() => shown.remove(), kind === "error" ? 7000 : 3000);
}

/** @param {unknown} error */
export const showError = (error) => toast(error instanceof Error ? error.message : String(error), "error");
