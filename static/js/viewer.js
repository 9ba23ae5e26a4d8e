// Drives Neuroglancer through its internals, which are those of version 2.41.2.

/** @import {Click, Point, Project, Surroundings} from "./types.js" */
/** @import {Scene} from "./scene.js" */

import { annotation, markedItems, shapeAnnotation } from "./markers.js";
import { COLOURS, layerOf } from "./scene.js";
import { ANNOTATION_LAYERS, NOTES_LAYER, SHAPES_LAYER, dataLayers, initialState, sourceUrl } from "./viewer_state.js";
import { boundCaches, coarsenSectionsWithoutGpu } from "./viewer_tuning.js";

const START_TIMEOUT_MS = 30000;
const CLICK_SLACK_PX = 4;
const PREFETCH_PRIORITY = 1;
const PREFETCH_VIEW = ["dimensions", "crossSectionScale", "crossSectionOrientation", "layout"];
// Seeds and paths lie inside their neuron, whose mesh must then let them show.
const SEE_THROUGH = 0.4;
const VIEW = [
  "position",
  "crossSectionScale",
  "crossSectionOrientation",
  "projectionScale",
  "projectionOrientation",
  "layout",
];

/** @param {() => unknown} isReady */
async function until(isReady) {
  const deadline = performance.now() + START_TIMEOUT_MS;
  while (!isReady()) {
    if (performance.now() > deadline) throw new Error("The viewer did not start. It needs a browser with WebGL 2.");
    await new Promise((resume) => setTimeout(resume, 20));
  }
}

export class Viewer {
  /** @type {Scene} */
  #scene = { neurons: [], marks: [], shapes: [] };
  /** @type {Surroundings} */
  #surroundings = { neurons: [], items: {}, notes: [], segmentation: "segmentation" };
  /** @type {Map<string, string>} What each part of the picture was last drawn from. */
  #drawn = new Map();
  #configGeneration = 0;
  #prefetchView = "";
  #project;
  /** @type {any} */
  #window;
  /** @type {any} */
  #client;

  /**
   * @param {HTMLIFrameElement} frame
   * @param {Project} project
   */
  static async start(frame, project) {
    await until(() => /** @type {any} */ (frame.contentWindow)?.configChannel?.onmessage);
    const viewer = new Viewer(frame, project);
    const names = [...Object.values(ANNOTATION_LAYERS), NOTES_LAYER, SHAPES_LAYER];
    await until(() => names.every((name) => viewer.#layer(name).localAnnotations));
    return viewer;
  }

  /**
   * @param {HTMLIFrameElement} frame
   * @param {Project} project
   */
  constructor(frame, project) {
    this.#project = project;
    this.#window = frame.contentWindow;
    this.#client = this.#window.viewer;
    this.#configure([]);
    // Restoring layers without a reset breaks the viewer if the mouse is over it. Later changes are made in place.
    this.#client.state.reset();
    this.#client.state.restoreState(initialState(project));
    coarsenSectionsWithoutGpu(this.#client);
    boundCaches(this.#client);
  }

  /** @returns {Window} */
  get window() {
    return this.#window;
  }

  /** @returns {Point} */
  get position() {
    const [x, y, z] = this.#client.position.value;
    return [x, y, z];
  }

  /** @param {Point} point */
  set position(point) {
    this.#client.state.restoreState({ position: point });
  }

  /** @returns {object} The camera, the layout and the hidden layers. */
  get view() {
    const { state, layerManager } = this.#client;
    const hidden = layerManager.managedLayers
      .filter((/** @type {any} */ it) => !it.visible)
      .map((/** @type {any} */ it) => it.name);
    return { ...Object.fromEntries(VIEW.map((name) => [name, state.children.get(name).toJSON()])), hidden };
  }

  /** @param {any} view Nothing else is taken from it, since it may come from anyone's link. */
  set view(view) {
    const { state, layerManager } = this.#client;
    for (const name of VIEW) {
      if (view[name] === undefined) state.children.get(name).reset();
      else if (name !== "layout" || typeof view[name] === "string") state.restoreState({ [name]: view[name] });
    }
    for (const layer of layerManager.managedLayers) layer.setVisible(!view.hidden?.includes(layer.name));
  }

  /** @returns {string} */
  get layout() {
    return this.#client.layout.toJSON();
  }

  /** @param {string} layout */
  set layout(layout) {
    this.#client.layout.restoreState(layout);
  }

  /** @param {boolean} picking */
  set picking(picking) {
    this.#window.document.documentElement.classList.toggle("picking", picking);
  }

  /** @param {string} name */
  isVisible(name) {
    return Boolean(this.#client.layerManager.getLayerByName(name)?.visible);
  }

  /** @param {string} name */
  toggle(name) {
    this.#client.layerManager.getLayerByName(name)?.setVisible(!this.isVisible(name));
  }

  /** What is under the mouse. On a mesh, the point lies on its surface, so the neuron is named as well. */
  pointed() {
    const mouse = this.#client.mouseState;
    if (!mouse.updateUnconditionally()) return null;
    const meshId = mouse.pickedRenderLayer?.userLayer === this.#layer("Meshes") && String(mouse.pickedValue);
    const neuron = this.#scene.neurons.find((it) => it.neuron.mesh_id === meshId)?.neuron.neuron_id;
    const markerId = /** @type {string | undefined} */ (mouse.pickedAnnotationId);
    const isItem = Object.values(ANNOTATION_LAYERS).some(
      (name) => mouse.pickedAnnotationLayer?.source === this.#layer(name).localAnnotations,
    );
    return {
      click: /** @type {Click} */ ({ point_xyz: [...mouse.position], neuron }),
      markerId,
      itemKey: isItem ? markerId : undefined,
    };
  }

  /** @param {{click: () => void, select: () => void, moved: () => void, changed: () => void}} handlers */
  on({ click, select, moved, changed }) {
    let [downX, downY] = [0, 0];
    this.window.addEventListener("pointerdown", (event) => ([downX, downY] = [event.clientX, event.clientY]), true);
    const onPointerUp = (/** @type {PointerEvent} */ event) => {
      if (event.button === 0 && Math.hypot(event.clientX - downX, event.clientY - downY) <= CLICK_SLACK_PX) click();
    };
    this.window.addEventListener("pointerup", onPointerUp, true);
    const { sliceView, perspectiveView } = this.#client.inputEventBindings;
    for (const bindings of [sliceView, perspectiveView]) {
      bindings.set("at:dblclick0", "select-neuron");
      // These would open a side panel, or edit annotations that only the server may change.
      for (const event of ["click0", "at:control+mousedown0", "at:alt+mousedown0"]) bindings.set(event, "none");
    }
    this.#client.element.addEventListener("action:select-neuron", select);
    this.#client.position.changed.add(moved);
    this.#client.layerManager.layersChanged.add(changed);
    this.#client.layout.changed.add(changed);
  }

  /** @param {Scene} scene */
  show(scene) {
    // The viewer's own keys can clear or hide segments, so a new item sets them in any case.
    if (scene.currentKey !== this.#scene.currentKey) this.#drawn.clear();
    this.#scene = scene;
    this.#draw();
  }

  /** @param {Surroundings} surroundings */
  surround(surroundings) {
    this.#surroundings = surroundings;
    this.#draw();
  }

  /**
   * Loads the chunks and meshes of a view that is about to be wanted. Neuroglancer makes a whole hidden viewer for
   * each prefetch state and never quite frees it, so one is kept and moved for as long as zoom and layout allow.
   * @param {Point} position
   * @param {string[]} meshIds
   */
  prefetch(position, meshIds) {
    const { state, display } = this.#client;
    const view = Object.fromEntries(PREFETCH_VIEW.map((name) => [name, state.children.get(name).toJSON()]));
    const { segmentation } = this.#surroundings;
    const shared = JSON.stringify([view, segmentation]);
    const hidden = [...display.panels].find((panel) => panel.visibility.value === PREFETCH_PRIORITY);
    const meshes = hidden?.viewer.layerManager.getLayerByName("Meshes")?.layer;
    if (shared === this.#prefetchView && meshes) {
      hidden.navigationState.position.value = Float32Array.from(position);
      const group = meshes.displayState.segmentationGroupState.value;
      group.selectedSegments.clear();
      group.restoreState({ segments: meshIds });
      return;
    }
    this.#prefetchView = shared;
    const layers = dataLayers(this.#project, segmentation, meshIds);
    this.#configure([{ priority: PREFETCH_PRIORITY, state: { ...view, position, showSlices: false, layers } }]);
  }

  /** @param {object[]} prefetch */
  #configure(prefetch) {
    const message = { k: "c", g: String(++this.#configGeneration), s: { showUIControls: false, prefetch } };
    this.#window.configChannel.onmessage({ data: JSON.stringify(message) });
  }

  /** @param {string} name */
  #layer(name) {
    return this.#client.layerManager.getLayerByName(name)?.layer;
  }

  #draw() {
    if (!this.#project.supervoxels) return;
    const [scene, surroundings] = [this.#scene, this.#surroundings];
    const { neurons, currentKey, shapes, hides } = scene;
    this.#update("source", sourceUrl(this.#project, scene.segmentation ?? surroundings.segmentation), (url) => {
      const [source] = this.#layer("Segments").dataSources;
      if (source.spec.url !== url) source.spec = { ...source.spec, url };
    });
    // The scene is the newer of the two, so a nearby group that overlaps it may be out of date.
    const inScene = new Set(neurons.flatMap(({ neuron }) => neuron.supervoxels));
    const nearby =
      hides === "all" ? [] : surroundings.neurons.filter((group) => !group.some((member) => inScene.has(member)));
    const groups = [...nearby, ...neurons.map(({ neuron }) => neuron.supervoxels)];
    const colours = neurons.map(({ neuron, colour }) => [neuron.neuron_id, colour]);
    this.#update("Segments", [colours, groups], () => this.#highlight("Segments", colours, groups));
    this.#update(
      "Meshes",
      neurons.map(({ neuron, colour }) => [neuron.mesh_id, colour]),
      (meshes) => this.#highlight("Meshes", meshes, []),
    );
    this.#layer("Meshes").displayState.objectAlpha.value = shapes.length ? SEE_THROUGH : 1;

    /** @type {(name: string, annotations: object[]) => void} */
    const annotate = (name, annotations) =>
      this.#update(name, annotations, () => this.#layer(name).localAnnotations.restoreState(annotations));
    const items = markedItems(
      scene,
      hides ? [] : Object.values(surroundings.items).flat(),
      this.#project.voxel_size_nm_xyz,
    );
    for (const [layer, name] of Object.entries(ANNOTATION_LAYERS)) {
      annotate(
        name,
        items.filter((item) => layerOf(item) === layer).map((item) => annotation(item, currentKey, inScene)),
      );
    }
    const notes = (hides ? [] : surroundings.notes).map((it) => ({
      id: `note-${it.edit_id}`,
      points: [it.point_xyz],
      colour: COLOURS.notes,
    }));
    annotate(NOTES_LAYER, notes.map(shapeAnnotation));
    annotate(SHAPES_LAYER, shapes.map(shapeAnnotation));
  }

  /**
   * Any change makes the viewer draw every panel again, so nothing is set to what it is already.
   * @template T
   * @param {string} part
   * @param {T} value
   * @param {(value: T) => void} apply
   */
  #update(part, value, apply) {
    const text = JSON.stringify(value);
    if (this.#drawn.get(part) !== text) apply(value);
    this.#drawn.set(part, text);
  }

  /**
   * @param {string} name
   * @param {string[][]} colours Pairs of an ID and its colour.
   * @param {string[][]} equivalences
   */
  #highlight(name, colours, equivalences) {
    const { segmentationGroupState, segmentationColorGroupState } = this.#layer(name).displayState;
    const [group, palette] = [segmentationGroupState.value, segmentationColorGroupState.value];
    for (const set of [group.visibleSegments, group.selectedSegments, group.segmentEquivalences]) set.clear();
    // Set directly: through the layer's state, equivalences would change the JSON but not the picture.
    group.segmentEquivalences.restoreState(equivalences);
    group.restoreState({ segments: colours.map(([id]) => id) });
    palette.segmentStatedColors.clear();
    palette.restoreState({ segmentColors: Object.fromEntries(colours) });
  }
}
