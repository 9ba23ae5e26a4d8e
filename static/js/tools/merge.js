// Joins any two neurons: click one, click the other, look, and accept.

/** @import {Session} from "../session.js" */
/** @import {Click, ItemDetail, Selection} from "../types.js" */
/** @import {Tool} from "./tool.js" */

import { api } from "../api.js";
import { button, element } from "../dom.js";
import { passesWarnings } from "../editing.js";
import { keyOf } from "../keys.js";
import { evidenceTable } from "../panel/evidence.js";
import { neuronRows, warningList } from "../panel/parts.js";
import { COLOURS, itemNeurons } from "../scene.js";
import { toast } from "../toasts.js";
import { Latest, toolHeading } from "./tool.js";

/** @implements {Tool} */
export class MergeTool {
  name = "Merge";
  /** @type {Click[]} */
  #clicks = [];
  /** @type {Selection[]} */
  #ends = [];
  /** @type {ItemDetail | null} */
  #item = null;
  #latest = new Latest();

  /** @param {Session} session */
  constructor(session) {
    this.session = session;
    api.preparePreviews().catch(() => {});
  }

  /** @param {Click} click A third takes the place of the second. */
  async click(click) {
    const before = this.#clicks;
    const clicks = (this.#clicks = [...before.slice(0, 1), click]);
    try {
      await this.update();
    } catch (error) {
      if (this.#clicks === clicks) this.#clicks = before.slice(0, 1);
      throw error;
    }
  }

  async update() {
    this.#item = null;
    const ask = async () => {
      const ends = await Promise.all(this.#clicks.map((click) => api.selectAt(click)));
      const isPair = ends.length === 2 && ends[0].neuron.neuron_id !== ends[1].neuron.neuron_id;
      return { ends, item: isPair ? await api.previewMerge(ends[0], ends[1]) : null };
    };
    await this.#latest.run(this.session, ask, ({ ends, item }) => ([this.#ends, this.#item] = [ends, item]));
  }

  async accept() {
    const item = this.#item;
    if (!item || !(await passesWarnings(item))) return;
    try {
      await this.session.editing.save(
        "merge",
        () => api.merge(item),
        () => {
          toast("Merged.");
          [this.#clicks, this.#item] = [[], null];
        },
      );
    } finally {
      await this.update();
      if (!this.#clicks.length) await this.#showResult(item);
    }
  }

  /** @param {ItemDetail} item */
  async #showResult(item) {
    const ask = () => api.selectAt({ point_xyz: item.points_xyz[0] });
    await this.#latest.run(this.session, ask, (merged) => (this.#ends = [merged]));
  }

  scene() {
    const shapes = this.#clicks.map(({ point_xyz: point }, side) => ({
      id: `end-${side}`,
      points: [point],
      colour: side ? COLOURS.second : COLOURS.first,
    }));
    return this.#ends.length ? { neurons: this.#neurons, shapes } : { shapes };
  }

  get #neurons() {
    return this.#item
      ? itemNeurons(this.#item)
      : this.#ends.slice(0, 1).map(({ neuron }) => ({ neuron, colour: COLOURS.first }));
  }

  card() {
    const [item, { isPending }, { session }] = [this.#item, this.#latest, this];
    const next = ["Click a segment", "Click its partner", isPending ? "Looking…" : "That is the same neuron"];
    return [
      toolHeading(session, this.name, item ? "Are these one neuron?" : next[this.#clicks.length], isPending),
      this.#ends.length > 0 && neuronRows(this.#neurons),
      item && evidenceTable(item),
      item && warningList(item),
      element(
        "div.answers",
        {},
        button("Start again", () => session.setTool(new MergeTool(session)), { disabled: !this.#clicks.length }),
        button("Merge", () => session.editing.decide("accept"), {
          key: keyOf("accept"),
          look: "accept",
          disabled: !item,
        }),
      ),
    ];
  }
}
