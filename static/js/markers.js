// Chooses the annotations to draw, so that they neither bury the tissue nor one another.

/** @import {Item, Point} from "./types.js" */
/** @import {Scene, Shape} from "./scene.js" */

const SPACING_NM = 140;

/**
 * The scene's own marks, then the nearby items, most probable first, that keep clear of those before them.
 * @param {Scene} scene
 * @param {Item[]} nearby
 * @param {Point} voxelSizeNm
 */
export function markedItems(scene, nearby, voxelSizeNm) {
  /** @type {(a: Item, b: Item) => number} */
  const distanceNm = (a, b) =>
    Math.hypot(...voxelSizeNm.map((size, axis) => size * (a.points_xyz[0][axis] - b.points_xyz[0][axis])));
  const kept = new Map(scene.marks.map((item) => [item.key, item]));
  for (const item of nearby.toSorted((a, b) => (b.probability ?? 0) - (a.probability ?? 0))) {
    if (kept.has(item.key)) continue;
    if ([...kept.values()].every((other) => distanceNm(item, other) > SPACING_NM)) kept.set(item.key, item);
  }
  return [...kept.values()];
}

/**
 * An item as a Neuroglancer annotation.
 * @param {Item} item
 * @param {string | undefined} currentKey
 * @param {Set<string>} shownSupervoxels Only items on these are drawn in 3-D.
 */
export function annotation({ key, supervoxels, points_xyz: points }, currentKey, shownSupervoxels) {
  const props = [key === currentKey, supervoxels.some((id) => shownSupervoxels.has(id))].map(Number);
  return { ...geometry(points), id: key, props };
}

/** @param {Shape} shape */
export const shapeAnnotation = ({ id, points, colour }) => ({ ...geometry(points), id, props: [colour] });

/** @param {Point[]} points */
const geometry = ([pointA, pointB]) => (pointB ? { type: "line", pointA, pointB } : { type: "point", point: pointA });
