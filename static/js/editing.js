// The edits that this tab makes. None is shown as saved until the server has it on disk.

/** @import {Decision, Edit, ItemDetail, Reason, Status} from "./types.js" */
/** @import {Session} from "./session.js" */

import { api, seedsOf } from "./api.js";
import { confirm } from "./dialogs/modal.js";
import { layerOf } from "./scene.js";
import { isAnswerable } from "./session.js";
import { toast } from "./toasts.js";
import { plural } from "./wording.js";

// An answer that comes sooner than this after a colleague's change was meant for what was there before.
const TIME_TO_NOTICE_MS = 1500;

/** @param {ItemDetail} item */
export const passesWarnings = async ({ warnings }) =>
  !Object.keys(warnings).length || confirm("Merge anyway?", Object.values(warnings), "Merge anyway");

export class Editing {
  /** @type {Set<string>} What is on its way to the server: an item's key, or the name of another edit. */
  saving = new Set();
  /** @type {Promise<unknown>} */
  #allSaved = Promise.resolve();

  /** @param {Session} session */
  constructor(session) {
    this.session = session;
  }

  /**
   * @param {string} what
   * @param {() => Promise<Edit>} send
   * @param {(edit: Edit) => unknown} onSaved
   */
  async save(what, send, onSaved = () => {}) {
    if (this.saving.has(what)) return;
    this.saving.add(what);
    this.session.render();
    const saved = this.#send(what, send, onSaved);
    this.#allSaved = Promise.allSettled([this.#allSaved, saved]).then(() => {});
    await saved;
  }

  /**
   * @param {string} what
   * @param {() => Promise<Edit>} send
   * @param {(edit: Edit) => unknown} onSaved
   */
  async #send(what, send, onSaved) {
    const { session } = this;
    try {
      const edit = await send();
      await onSaved(edit);
      const skippedCount = edit.skipped_edits.length;
      if (skippedCount) toast(`Not restored, because of later work: ${plural(skippedCount, "edit")}.`);
    } finally {
      // After a conflict, this is what shows the item as it is now.
      await session.refresh().catch(() => {});
      this.saving.delete(what);
      session.render();
      session.surveySoon();
    }
  }

  /**
   * @param {Decision} decision
   * @param {Reason} [reason]
   */
  async decide(decision, reason) {
    const { session } = this;
    const { current, moves, following, traceId, changed, proposedCut: cut } = session;
    if (session.tool) return decision === "accept" && session.canEdit ? session.tool.accept() : undefined;
    if (!current || !session.canEdit || current.status === decision) return;
    const isEnding = layerOf(current) === "suspects";
    if (reason && !isEnding) return;
    if (!isAnswerable(current) && !(decision === "accept" && current.warnings.rejected)) return;
    if (decision === "accept" && cut === "loading") return toast("The cut is still being worked out.");
    const isUnnoticed = changed && performance.now() - changed.at < TIME_TO_NOTICE_MS;
    const item = isUnnoticed ? { ...current, revision: changed.before } : current;
    if (decision === "accept" && !(await passesWarnings(item))) return;
    const send =
      decision === "accept" && cut && cut !== "loading"
        ? () => api.split(seedsOf(cut), Math.min(cut.revision, item.revision), item.key)
        : () =>
            api.decide(
              item,
              decision,
              isEnding && decision === "reject" ? (reason ?? "true-ending") : undefined,
              traceId,
            );
    await this.save(item.key, send, async (edit) => {
      // Which links of a trace are left, and which supervoxels there are, depend on this answer.
      if (traceId || edit.pieces.length) await session.load();
      if (moves === session.moves) await session.openNext(following);
    });
  }

  /** Takes back this person's latest edit, and returns to it. */
  undo() {
    return this.#turn("undo", "last_edit", "Undone.");
  }

  redo() {
    return this.#turn("redo", "last_undone", "Redone.");
  }

  /** @param {Status} status */
  async setStatus(status) {
    const selection = this.session.subject?.selection;
    if (selection) await this.save("status", () => api.setStatus(selection.supervoxel, status, selection.revision));
  }

  /**
   * @param {"undo" | "redo"} verb
   * @param {"last_edit" | "last_undone"} which
   * @param {string} message
   */
  async #turn(verb, which, message) {
    const { session } = this;
    if (!session.canEdit) return;
    // While an edit is being saved, the latest one is not yet the one that the person means.
    while (this.saving.size) await this.#allSaved;
    const [edit, move] = [session.progress?.[which], session.moves];
    if (!edit) return toast(`There is nothing to ${verb}.`);
    await this.save(
      verb,
      () => api[verb](edit.edit_id, session.revision),
      async () => {
        toast(message);
        await session.load();
        if (move !== session.moves) return;
        const { item, point_xyz: point } = edit;
        if (session.tool) await session.tool.update();
        else if (item && item.source !== "manual") await session.pick(item.key, item.trace_id);
        else if (point && (edit.action === "split" || item)) {
          session.viewer.position = point;
          await session.select({ point_xyz: point });
        }
      },
    );
  }
}
