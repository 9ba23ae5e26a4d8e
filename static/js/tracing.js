// The trace that this tab follows, and how new ones start.

/** @import {Point, Trace, TraceSummary} from "./types.js" */
/** @import {Session} from "./session.js" */

import { api } from "./api.js";
import { toast } from "./toasts.js";
import { plural } from "./wording.js";

const TRACES_LISTED = 200;

/** @param {TraceSummary} trace */
export const isRunning = (trace) => trace.state === "loading" || trace.state === "running";

export class Tracing {
  /** @type {Trace | null} */
  trace = null;
  /** @type {TraceSummary[]} */
  stored = [];
  /** @type {"neuron" | "tip" | null} What the next click in the viewer traces. */
  picking = null;
  trainingFree = false;

  /** @param {Session} session */
  constructor(session) {
    this.session = session;
  }

  /** @param {Tracing["picking"]} picking */
  setPicking(picking) {
    this.session.setTool(null);
    this.picking = picking;
    if (picking) this.prepare();
    this.session.show();
  }

  /**
   * Only a head start; if it fails, the trace will say so.
   * @param {string} [supervoxel]
   */
  prepare(supervoxel) {
    if (this.session.canEdit) api.prepareTrace(supervoxel).catch(() => {});
  }

  /**
   * @param {"neuron" | "tip"} extent
   * @param {Point | undefined} point
   * @param {string} [supervoxel]
   */
  async start(extent, point, supervoxel) {
    this.trace = await api.startTrace(point, supervoxel, extent === "tip", this.trainingFree);
    this.setPicking(null);
    await this.session.showTab("trace");
  }

  /** @param {number} traceId */
  async choose(traceId) {
    this.trace = await api.trace(traceId);
    await this.session.showTab("trace");
  }

  async cancel() {
    if (this.trace) await api.cancelTrace(this.trace.trace_id);
    await this.session.refresh();
  }

  async acceptAll() {
    const { trace, session } = this;
    if (!trace?.acceptable) return;
    await session.editing.save(
      "accept all",
      () => api.acceptTrace(trace),
      async (edit) => {
        toast(`Accepted ${plural(edit.links, "link")} as one edit.`);
        if (session.tab === "trace") await session.showTab("trace");
      },
    );
  }

  /**
   * The followed trace as it is now. The Trace tab also lists the others, and falls back on the newest.
   * @param {boolean} isShown
   */
  async fetch(isShown) {
    const known = this.trace && (isShown || isRunning(this.trace) ? api.trace(this.trace.trace_id) : this.trace);
    const [stored, trace] = await Promise.all([isShown ? api.traces(TRACES_LISTED) : this.stored, known]);
    return { stored, trace: trace ?? (isShown && stored.length ? await api.trace(stored[0].trace_id) : null) };
  }
}
