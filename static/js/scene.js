// What the viewer should show for an item, a selected neuron, a trace or a tool.

/** @import {Session} from "./session.js" */
/** @import {Item, ItemDetail, Neuron, Point, SplitPreview, Trace} from "./types.js" */

/**
 * @typedef {{id: string, points: Point[], colour: string}} Shape A point, or a line between two.
 *
 * @typedef {object} Scene
 * @property {{neuron: Neuron, colour: string}[]} neurons Where one appears twice, its last colour counts.
 * @property {Item[]} marks Annotations to draw besides the open items nearby.
 * @property {Shape[]} shapes
 * @property {string} [currentKey]
 * @property {string} [segmentation] The supervoxels' source, if not that of the surroundings.
 * @property {"items" | "all"} [hides] What is left out of the surroundings.
 */

// The two sides are blue and orange, which stay apart under every common kind of colour blindness.
export const COLOURS = {
  first: "#4cb5ff",
  second: "#ffb454",
  traced: "#b99bff",
  merges: "#3fcf8e",
  mergers: "#ff6b9d",
  suspects: "#f2e15c",
  notes: "#e8edf4",
  path: "#ffffff",
  stray: "#ff2d2d",
};
export const SIDES = [COLOURS.first, COLOURS.second];

/** @type {(item: Item) => "merges" | "mergers" | "suspects"} */
export const layerOf = (item) => (item.kind === "merge" ? "merges" : item.kind === "merger" ? "mergers" : "suspects");

/** @type {(item: ItemDetail) => Scene["neurons"]} */
export function itemNeurons({ neurons: [first, second], partner }) {
  const other = second ?? partner;
  const isApart = other && other.neuron_id !== first.neuron_id;
  return [{ neuron: first, colour: COLOURS.first }, ...(isApart ? [{ neuron: other, colour: COLOURS.second }] : [])];
}

/** @type {(seeds: Point[][], strays?: boolean[][]) => Shape[]} */
export const seedShapes = (seeds, strays) =>
  seeds.flatMap((own, colour) =>
    own.map((point, place) => ({
      id: `seed-${colour}-${place}`,
      points: [point],
      colour: strays?.[colour][place] ? COLOURS.stray : SIDES[colour],
    })),
  );

/** @type {(preview: SplitPreview, seeds: Shape[]) => Partial<Scene>} */
export const splitScene = ({ sides, severed_xyz: severed, cut, segmentation }, seeds) => ({
  neurons: sides.map((neuron, colour) => ({ neuron, colour: SIDES[colour] })),
  shapes: [...severed.map((points, place) => ({ id: `severed-${place}`, points, colour: COLOURS.path })), ...seeds],
  ...(cut && { segmentation }),
});

/** @type {(trace: Trace) => Pick<Scene, "neurons" | "marks">} */
function traceScene(trace) {
  const links = trace.links.filter((link) => !["reject", "parted", "dropped"].includes(link.status));
  const reached = links.filter((link) => link.followed || link.status === "accept");
  const neurons = reached.map((link) => ({ neuron: trace.neurons[link.supervoxels[1]], colour: COLOURS.traced }));
  return {
    neurons: [...neurons, { neuron: trace.neurons[trace.seed], colour: COLOURS.first }],
    marks: links.filter((link) => link.status === "open"),
  };
}

/** @type {(session: Session) => Scene} */
export function sceneOf({
  tab,
  current,
  selection,
  tracing,
  subject,
  items,
  tool,
  proposedCut: cut,
  progress,
  version,
}) {
  /** @type {Scene} */
  const scene = { neurons: [], marks: [], shapes: [], currentKey: current?.key };
  if (!version) scene.segmentation = progress?.segmentation;
  if (tab === "trace" && tracing.trace) Object.assign(scene, traceScene(tracing.trace));
  if (tab === "neuron" && subject) {
    scene.neurons.push({ neuron: subject.selection.neuron, colour: COLOURS.first });
    scene.marks.push(...items);
  }
  if (selection) scene.neurons.push({ neuron: selection.neuron, colour: COLOURS.first });
  if (current) {
    scene.neurons.push(...itemNeurons(current));
    scene.marks.push(current);
    if (current.source === "check") scene.hides = "all";
  }
  if (tool) return { ...scene, marks: [], hides: "items", ...tool.scene() };
  if (current && cut && cut !== "loading")
    return { ...scene, marks: [current], hides: "items", ...splitScene(cut, seedShapes(cut.seeds_xyz)) };
  return scene;
}
