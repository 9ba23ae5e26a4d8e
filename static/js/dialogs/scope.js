// The fields that choose items by kind, probability, region and neuron: for the queue's filter, and for assignments.

/** @import {Session} from "../session.js" */
/** @import {Kind, Scope} from "../types.js" */
/** @import {Values} from "./modal.js" */

import { button, element } from "../dom.js";
import { KINDS, place } from "../wording.js";
import { close, field, form, show, tick } from "./modal.js";

const ROUND_THE_VIEW_NM = 2000;

/** @type {(session: Session, scope: Scope) => HTMLElement[]} */
export function scopeFields(
  session,
  { kinds = [], least_probability: least = 0, most_probability: most = 1, box_xyz: box = [], neuron },
) {
  const ticks = Object.entries(KINDS).map(([kind, { name }]) =>
    tick(name, "kinds", kind, kinds.includes(/** @type {Kind} */ (kind))),
  );
  const percent = { type: "number", min: 0, max: 100, step: "any", required: true };
  const [region, neuronField] = [
    regionField(session, "Region", box),
    field("Neuron", "neuron", { value: neuron ?? "", placeholder: "Any" }),
  ];
  const shown = (session.selection?.neuron ?? session.current?.neurons[0])?.neuron_id;
  return [
    element("fieldset", {}, element("legend", {}, "Kinds (all, if none is ticked)"), ...ticks),
    element(
      "div.row.end",
      {},
      field("Probability from, %", "least", { ...percent, value: Math.round(1e4 * least) / 100 }),
      field("Up to, %", "most", { ...percent, value: Math.round(1e4 * most) / 100 }),
      neuronField,
      button("The shown one", () => fillIn(neuronField, shown ?? ""), { disabled: !shown }),
    ),
    region,
  ];
}

/** @type {(labelled: HTMLElement, value: string) => void} */
const fillIn = (labelled, value) => void Object.assign(labelled.querySelector("input") ?? {}, { value });
/** @param {number[]} box */
const ranges = (box) =>
  box
    .slice(0, 3)
    .map((low, axis) => `${low}:${box[axis + 3]}`)
    .join(", ");

/** @type {(session: Session, label: string, box: number[]) => HTMLElement} */
export function regionField({ viewer, project }, label, box) {
  const region = field(`${label}, in voxels`, "region", { value: ranges(box), placeholder: "x0:x1, y0:y1, z0:z1" });
  const { voxel_size_nm_xyz: sizes, offset_xyz: start, shape_xyz: shape } = project;
  const corner = (/** @type {number} */ sign) =>
    viewer.position.map((at, axis) =>
      Math.min(
        Math.max(Math.round(at + (sign * ROUND_THE_VIEW_NM) / sizes[axis]), start[axis]),
        start[axis] + shape[axis],
      ),
    );
  return element(
    "div.row.end",
    {},
    region,
    button("Round the view", () => fillIn(region, ranges([...corner(-1), ...corner(1)]))),
  );
}

/** @param {Values} values The low corner, then the high one; empty if none was typed. */
export function regionFrom({ one }) {
  const text = one("region").trim();
  const spans = [...text.matchAll(/(-?[\d.]+)\s*:\s*(-?[\d.]+)/g)];
  if (text && spans.length !== 3) throw new Error("A region is three ranges of voxels, as in 0:512, 0:512, 10:90.");
  return [1, 2].flatMap((end) => spans.map((span) => Number(span[end])));
}

/** @type {(values: Values) => Scope} */
export const scopeFrom = (values) => ({
  kinds: /** @type {Kind[]} */ (values.all("kinds")),
  least_probability: Number(values.one("least")) / 100,
  most_probability: Number(values.one("most")) / 100,
  box_xyz: regionFrom(values),
  neuron: values.one("neuron").trim() || null,
});

/** @param {Scope} scope Empty if it leaves nothing out. */
export function describeScope({
  kinds = [],
  least_probability: least = 0,
  most_probability: most = 1,
  box_xyz: box = [],
  neuron,
}) {
  const parts = [
    ...kinds.map((kind) => KINDS[kind].name),
    (least > 0 || most < 1) && `${Math.round(100 * least)} to ${Math.round(100 * most)}%`,
    box.length && `from ${place(box.slice(0, 3))} to ${place(box.slice(3))}`,
    neuron && `neuron ${neuron}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {Session} session */
export const showFilter = (session) =>
  show(
    "Filter the queues",
    form(
      "Filter",
      (values) => session.setFilter(scopeFrom(values)).then(close),
      ...scopeFields(session, session.filter),
    ),
  );
