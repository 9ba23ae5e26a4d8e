// Neuroglancer's JSON state for a project: its layers and its first view.

/** @import {Project} from "./types.js" */

import { COLOURS } from "./scene.js";

export const ANNOTATION_LAYERS = { merges: "Candidate merges", mergers: "Flagged mergers", suspects: "Split suspects" };
export const NOTES_LAYER = "Notes";
export const SHAPES_LAYER = "Seeds and paths";
const NM_PER_SCREEN_PIXEL = 4;
const NM_ACROSS_3D_VIEW = 4500;

const MARKER_SHADER = `void main() {
  if (PROJECTION_VIEW && prop_onShownNeuron() < 0.5) discard;
  bool current = prop_current() > 0.5;
  vec4 fill = vec4(defaultColor(), current ? 0.0 : 0.9);
  vec4 border = current ? vec4(1.0) : vec4(0.0, 0.0, 0.0, 0.7);
  float size = current ? 15.0 : 8.0;
  setLineColor(current ? vec3(1.0) : defaultColor());
  setLineWidth(2.0);
  setPointMarkerColor(fill);
  setPointMarkerBorderColor(border);
  setPointMarkerBorderWidth(current ? 2.0 : 1.0);
  setPointMarkerSize(size);
  setEndpointMarkerColor(fill, vec4(0.0));
  setEndpointMarkerBorderColor(border, vec4(0.0));
  setEndpointMarkerBorderWidth(current ? 2.0 : 1.0, 0.0);
  setEndpointMarkerSize(size, 0.0);
}`;

const SHAPE_SHADER = `void main() {
  setColor(prop_colour());
  setLineWidth(3.0);
  setEndpointMarkerSize(0.0);
  setEndpointMarkerBorderWidth(0.0);
  setPointMarkerSize(11.0);
  setPointMarkerBorderColor(vec4(0.0, 0.0, 0.0, 1.0));
  setPointMarkerBorderWidth(2.0);
}`;

/** @type {(project: Project, name: string) => string} */
export const sourceUrl = (project, name) =>
  `precomputed://${new URL(`data/${project.data_version}/${name}`, location.href)}`;

/**
 * The image, the supervoxels, and a layer of its own for meshes: that asks for one mesh for each neuron,
 * where the supervoxels' layer would ask for one for each of its members.
 * @param {Project} project
 * @param {string} segmentation
 * @param {string[]} meshIds
 */
export function dataLayers(project, segmentation = "segmentation", meshIds = []) {
  const shaderControls = { normalized: { range: project.display_range } };
  const image = {
    type: "image",
    name: "EM",
    source: sourceUrl(project, "image"),
    shaderControls,
    annotationColor: "#3a4656",
  };
  if (!project.supervoxels) return [image];
  return [
    image,
    {
      type: "segmentation",
      name: "Segments",
      source: { url: sourceUrl(project, segmentation), subsources: { bounds: false } },
      selectedAlpha: 0.36,
      notSelectedAlpha: 0.05,
    },
    { type: "segmentation", name: "Meshes", source: sourceUrl(project, "meshes"), segments: meshIds },
  ];
}

/** @param {Project} project */
export function initialState(project) {
  const sizes = project.voxel_size_nm_xyz;
  const dimensions = Object.fromEntries(["x", "y", "z"].map((axis, index) => [axis, [sizes[index], "nm"]]));
  const source = { url: "local://annotations", transform: { outputDimensions: dimensions } };
  const annotations = Object.entries(ANNOTATION_LAYERS).map(([layer, name]) => ({
    type: "annotation",
    name,
    source,
    annotationColor: COLOURS[/** @type {keyof typeof ANNOTATION_LAYERS} */ (layer)],
    annotationProperties: ["current", "onShownNeuron"].map((id) => ({ id, type: "float32" })),
    shader: MARKER_SHADER,
  }));
  const shapes = [NOTES_LAYER, SHAPES_LAYER].map((name) => ({
    type: "annotation",
    name,
    source,
    annotationProperties: [{ id: "colour", type: "rgb" }],
    shader: SHAPE_SHADER,
  }));
  const finestNm = Math.min(...sizes);
  return {
    dimensions,
    position: project.offset_xyz.map((start, axis) => start + Math.floor(project.shape_xyz[axis] / 2) + 0.5),
    crossSectionScale: NM_PER_SCREEN_PIXEL / finestNm,
    crossSectionDepth: 120 / finestNm,
    projectionScale: NM_ACROSS_3D_VIEW / finestNm,
    projectionOrientation: [-0.24, 0.33, 0.09, 0.91],
    layers: [...dataLayers(project), ...annotations, ...shapes],
    layout: "4panel",
    showSlices: false,
    showAxisLines: false,
    crossSectionBackgroundColor: "#0a0c10",
    projectionBackgroundColor: "#0a0c10",
  };
}
