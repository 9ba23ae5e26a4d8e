// Parts that several cards share.

/** @import {Scene} from "../scene.js" */
/** @import {ItemDetail, SplitPreview} from "../types.js" */

import { dot, element } from "../dom.js";
import { SIDES } from "../scene.js";
import { plural } from "../wording.js";

/** @type {(colour: string, label: Node, supervoxels: number) => HTMLElement} */
const row = (colour, label, supervoxels) =>
  element("div.row", {}, dot(colour), label, element("span.muted", {}, plural(supervoxels, "supervoxel")));

/** @param {Scene["neurons"]} shown */
export function neuronRows(shown) {
  const label = (/** @type {string} */ id) =>
    element("span.grow.clipped", {}, element("span.muted", {}, "Neuron "), element("span.id", {}, id));
  return element(
    "div.neurons",
    {},
    ...shown.map(({ neuron, colour }) => row(colour, label(neuron.neuron_id), neuron.supervoxels.length)),
  );
}

/** @param {SplitPreview} preview */
export function splitSummary({ sides, severed_xyz: severed, cut }) {
  const effects = [cut && `cuts supervoxel ${cut}`, severed.length && `takes out ${plural(severed.length, "merge")}`];
  return element(
    "div.neurons",
    { "data-preview": "" },
    ...sides.map((side, colour) =>
      row(SIDES[colour], element("span.grow", {}, colour ? "Orange side" : "Blue side"), side.supervoxels.length),
    ),
    element("p.muted", {}, `This ${effects.filter(Boolean).join(" and ")}.`),
  );
}

/** @param {ItemDetail} item */
export function warningList({ warnings }) {
  const sentences = Object.values(warnings);
  return sentences.length > 0 && element("p.warning", {}, sentences.join(" "));
}
