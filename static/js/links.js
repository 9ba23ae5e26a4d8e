// Links to the exact view, and the jump to whatever someone pastes: such a link, Neuroglancer's, an ID or a point.

/** @import {Session} from "./session.js" */
/** @import {Point, Project, Queue, Scope} from "./types.js" */

/** @typedef {{view: object, version?: string, tab?: Queue | "trace", filter?: Scope, subject?: string, item?: string, trace?: number, selected?: Point}} Shared */

import { api } from "./api.js";
import { NotFound } from "./http.js";
import { place } from "./wording.js";

const OURS = "#view=";
const NM_IN = { m: 1e9, mm: 1e6, um: 1e3, µm: 1e3, nm: 1 };

/** @param {Session} session The page's own address never changes, so that it cannot grow. */
export function shareLink({ viewer, version, tab, filter, subject, current, traceId, selection }) {
  const shared = {
    view: viewer.view,
    version: version ?? undefined,
    tab,
    filter,
    subject: tab === "neuron" ? subject?.selection.supervoxel : undefined,
    item: current?.key,
    trace: traceId,
    selected: selection?.point_xyz,
  };
  return `${location.origin}${location.pathname}${OURS}${encodeURIComponent(JSON.stringify(shared))}`;
}

/**
 * @param {Session} session
 * @param {string} text
 */
export async function goTo(session, text) {
  text = text.trim();
  if (text.includes(OURS)) return restore(session, stateAfter(text, OURS));
  if (text.includes("#!")) return followNeuroglancer(session, stateAfter(text, "#!"));
  if (text.startsWith("{")) return followNeuroglancer(session, stateAfter(text, ""));
  const numbers = text
    .replace(/[xyz]\s*[=:]?/gi, " ")
    .split(/[\s,;()[\]]+/)
    .filter(Boolean);
  if (numbers.length === 3 && numbers.every((it) => Number.isFinite(Number(it)))) {
    return visit(session, /** @type {Point} */ (numbers.map((it) => Number(it) + (/^-?\d+$/.test(it) ? 0.5 : 0))));
  }
  if (/^\d[.,]\d+e\+?\d+$/i.test(text)) throw new Error("A spreadsheet has rounded that ID; go to its point instead.");
  if (!/^\d+$/.test(text)) throw new Error("That is not an ID, a point as x, y, z, or a link.");
  session.viewer.position = (await session.select(text)).point_xyz;
}

/** @type {(text: string, marker: string) => any} */
function stateAfter(text, marker) {
  const state = text.slice(text.indexOf(marker) + marker.length);
  if (/^[\w+]+:\/\//.test(state))
    throw new Error("That link keeps its state on another server; open it there and copy the full link.");
  try {
    return JSON.parse(marker ? decodeURIComponent(state) : state);
  } catch {
    throw new Error("That link is cut short or damaged.");
  }
}

/** @type {(session: Session, shared: Shared) => Promise<void>} */
async function restore(session, { view, version, tab = "merges", filter = {}, subject, item, trace, selected }) {
  // These are checked before the session takes them up.
  await Promise.all([api.queue("merges", filter, 0), api.queue(tab === "trace" ? "merges" : tab, {}, 0)]);
  if (version) await api.surroundings(session.viewer.position, version);
  [session.version, session.filter] = [version ?? null, filter];
  if (trace) session.tracing.trace = await api.trace(Number(trace));
  await (subject ? session.workOn(subject) : session.showTab(tab));
  try {
    if (item) await session.open(item);
    if (selected) await session.select({ point_xyz: selected });
  } finally {
    session.viewer.view = view;
  }
}

/**
 * Its position is taken as a length, so it may come from a viewer with another voxel size.
 * @type {(session: Session, state: any) => Promise<void>}
 */
async function followNeuroglancer(session, state) {
  const point = pointIn(state, session.project);
  const segments = Object.values(state.layers ?? []).flatMap((layer) => layer.segments ?? []);
  if (point) await visit(session, point);
  const segment = segments.map(String).find((id) => /^\d+$/.test(id));
  if (!point && !segment) throw new Error("That link has neither a position nor a segment.");
  if (!segment) return;
  try {
    const selection = await session.select(segment);
    if (!point) session.viewer.position = selection.point_xyz;
  } catch (error) {
    // Its IDs may be those of another segmentation of the same image.
    if (!point || !(error instanceof NotFound)) throw error;
  }
}

/** @type {(state: any, project: Project) => Point | null} */
function pointIn({ position, dimensions = {}, navigation }, { voxel_size_nm_xyz: ours }) {
  const legacy = navigation?.pose?.position;
  if (!(position ?? legacy?.voxelCoordinates)) return null;
  const names = Object.keys(dimensions);
  const point = ["x", "y", "z"].map((name, axis) => {
    const [scale, unit] = dimensions[name] ?? [];
    const sizeNm = legacy?.voxelSize?.[axis] ?? scale * NM_IN[/** @type {keyof typeof NM_IN} */ (unit)];
    const value = position
      ? position[names.includes(name) ? names.indexOf(name) : axis]
      : legacy.voxelCoordinates[axis];
    return value * (sizeNm ? sizeNm / ours[axis] : 1);
  });
  return /** @type {Point} */ (point);
}

/** @type {(session: Session, point: Point) => Promise<void>} */
async function visit(session, point) {
  const { offset_xyz: start, shape_xyz: shape, supervoxels } = session.project;
  if (!point.every((value, axis) => value >= start[axis] && value < start[axis] + shape[axis])) {
    throw new Error(`The point ${place(point)} is outside the volume.`);
  }
  session.viewer.position = point;
  try {
    if (supervoxels) await session.select({ point_xyz: point });
  } catch (error) {
    if (!(error instanceof NotFound)) throw error;
  }
}
