// The routes for proofreading.

/** @import {Account, Click, Decision, Edit, ItemDetail, NeuronRecord, Note, Path, Point, Project, Queue, QueuePage, Reason, Scope, Selection, SplitPreview, Status, Surroundings, Trace, TraceSummary} from "./types.js" */

import { call, edit, query } from "./http.js";

/** @param {Point} point */
const at = ([x, y, z]) => ({ x, y, z });
/** @param {ItemDetail} item */
const warnedOf = (item) => ({ acknowledged: Object.keys(item.warnings) });

/** @param {SplitPreview} preview Its seeds, as they are sent. */
export const seedsOf = (preview) => preview.seeds_xyz.map((own) => own.map((point) => ({ point_xyz: point })));

export const api = {
  /** @type {() => Promise<Project>} */
  project: () => call("api/project"),
  /** @type {() => Promise<Account>} */
  me: () => call("api/me"),
  /** @type {(queue: Queue, scope: Scope, limit: number) => Promise<QueuePage>} */
  queue: (queue, scope, limit) => call(query(`api/queues/${queue}`, { ...scope, limit })),
  /** @type {(queue: Queue, scope: Scope, skipped: string[], preferred: string[]) => Promise<ItemDetail | null>} */
  takeNext: (queue, scope, skipped, preferred) => call(`api/queues/${queue}/next`, { scope, skipped, preferred }),
  /** @type {(key: string, lease: boolean, traceId?: number) => Promise<ItemDetail>} */
  item: (key, lease, traceId) =>
    call(
      query(`api/items/${encodeURIComponent(key)}${lease ? "/lease" : ""}`, { trace_id: traceId }),
      lease ? {} : undefined,
    ),
  release: () => call("api/leases", undefined, "DELETE"),
  /** @type {(click: Click, version?: string | null) => Promise<Selection>} */
  selectAt: ({ point_xyz: point, neuron }, version) => call(query("api/point", { ...at(point), neuron, version })),
  /** @type {(supervoxel: string, version?: string | null) => Promise<Selection>} */
  select: (supervoxel, version) => call(query(`api/supervoxels/${encodeURIComponent(supervoxel)}`, { version })),
  /** @type {(point: Point, version: string | null) => Promise<Surroundings>} */
  surroundings: (point, version) => call(query("api/surroundings", { ...at(point), version })),
  /** @type {(neuron: string, limit: number) => Promise<NeuronRecord>} */
  record: (neuron, limit) => call(query(`api/neurons/${neuron}`, { limit })),
  /** @type {(search: string) => Promise<Note[]>} */
  notes: (search) => call(query("api/notes", { search })),

  preparePreviews: () => call("api/previews/prepare", {}),
  /** @type {(a: Selection, b: Selection) => Promise<ItemDetail>} */
  previewMerge: (a, b) =>
    call("api/previews/merge", { a: a.supervoxel, b: b.supervoxel, points_xyz: [a.point_xyz, b.point_xyz] }),
  /** @type {(seeds: Click[][]) => Promise<SplitPreview>} */
  previewSplit: (seeds) => call("api/previews/split", { seeds }),
  /** @type {(flag: string) => Promise<SplitPreview>} */
  proposedCut: (flag) => call(`api/previews/cut/${encodeURIComponent(flag)}`),
  /** @type {(start: Click, end: Click) => Promise<Path>} */
  path: (start, end) => call("api/previews/path", { start, end }),

  /** @type {(item: ItemDetail, decision: Decision, reason?: Reason, traceId?: number) => Promise<Edit>} */
  decide: (item, decision, reason, traceId) =>
    edit("api/edits/decide", item.revision, { item: item.key, decision, reason, trace_id: traceId, ...warnedOf(item) }),
  /** @type {(item: ItemDetail) => Promise<Edit>} */
  merge(item) {
    const [a, b] = item.supervoxels;
    return edit("api/edits/merge", item.revision, { a, b, points_xyz: item.points_xyz, ...warnedOf(item) });
  },
  /** @type {(seeds: Click[][], revision: number, flag?: string) => Promise<Edit>} */
  split: (seeds, revision, flag) => edit("api/edits/split", revision, { seeds, flag }),
  /** @type {(click: Click, text: string, tags: string[], revision: number) => Promise<Edit>} */
  note: (click, text, tags, revision) => edit("api/edits/note", revision, { ...click, text, tags }),
  /** @type {(neuron: string, status: Status, revision: number) => Promise<Edit>} */
  setStatus: (neuron, status, revision) => edit("api/edits/status", revision, { neuron, status }),
  /** @type {(editId: number, revision: number) => Promise<Edit>} */
  undo: (editId, revision) => edit(`api/edits/${editId}/undo`, revision),
  /** @type {(editId: number, revision: number) => Promise<Edit>} */
  redo: (editId, revision) => edit(`api/edits/${editId}/redo`, revision),

  /** @type {(point: Point | undefined, seed: string | undefined, oneTip: boolean, trainingFree: boolean) => Promise<Trace>} */
  startTrace: (point, seed, oneTip, trainingFree) =>
    call("api/traces", { point_xyz: point, seed, one_tip: oneTip, training_free: trainingFree }),
  /** @type {(seed?: string) => Promise<unknown>} */
  prepareTrace: (seed) => call("api/traces/prepare", { seed }),
  /** @type {(traceId: number) => Promise<Trace>} */
  trace: (traceId) => call(`api/traces/${traceId}`),
  /** @type {(limit: number) => Promise<TraceSummary[]>} */
  traces: (limit) => call(query("api/traces", { limit })),
  /** @type {(trace: Trace) => Promise<Edit>} */
  acceptTrace: ({ trace_id: traceId, revision, links }) =>
    edit(`api/traces/${traceId}/accept`, revision, { items: links.map((link) => link.key) }),
  /** @type {(traceId: number) => Promise<Trace>} */
  cancelTrace: (traceId) => call(`api/traces/${traceId}/cancel`, {}),
};
