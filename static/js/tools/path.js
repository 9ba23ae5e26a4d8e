// Finds the way between two points of a neuron, and lists the merges that it crosses.

/** @import {Session} from "../session.js" */
/** @import {Click, Crossing, Neuron, Path} from "../types.js" */
/** @import {Tool} from "./tool.js" */

import { api } from "../api.js";
import { button, element } from "../dom.js";
import { COLOURS } from "../scene.js";
import { length, percent, plural } from "../wording.js";
import { SplitTool } from "./split.js";
import { Latest, toolHeading } from "./tool.js";

/** @implements {Tool} */
export class PathTool {
  name = "Path";
  /** @type {Click[]} */
  #clicks = [];
  /** @type {Neuron | null} */
  #neuron = null;
  /** @type {Path | null} */
  #path = null;
  #latest = new Latest();

  /** @param {Session} session */
  constructor(session) {
    this.session = session;
  }

  /** @param {Click} click A third takes the place of the second. */
  async click(click) {
    this.#clicks = [...this.#clicks.slice(0, this.#neuron ? 1 : 0), click];
    await this.update();
  }

  async update() {
    const [start, end] = this.#clicks;
    this.#path = null;
    const ask = () => Promise.all([start && api.selectAt(start), end && api.path(start, end)]);
    await this.#latest.run(this.session, ask, ([first, path]) => ([this.#neuron, this.#path] = [first?.neuron, path]));
  }

  async accept() {}

  scene() {
    const { points_xyz: points = [], links = [] } = this.#path ?? {};
    const shapes = [
      ...points
        .slice(1)
        .map((point, leg) => ({ id: `leg-${leg}`, points: [points[leg], point], colour: COLOURS.path })),
      ...links.map((link, place) => ({ id: `link-${place}`, points: [link.points_xyz[0]], colour: COLOURS.second })),
      ...this.#clicks.map((click, side) => ({ id: `end-${side}`, points: [click.point_xyz], colour: COLOURS.path })),
    ];
    return this.#neuron ? { neurons: [{ neuron: this.#neuron, colour: COLOURS.first }], shapes } : { shapes };
  }

  card() {
    const path = this.#path;
    const found = path && `${length(path.length_nm)}, across ${plural(path.links.length, "merge")}`;
    return [
      toolHeading(
        this.session,
        this.name,
        found ?? (this.#neuron ? "Click its end" : "Click its start"),
        this.#latest.isPending,
      ),
      path && element("div.rows", {}, ...path.links.map((link) => this.#row(link))),
    ];
  }

  /** @param {Crossing} link */
  #row({ supervoxels, points_xyz: points, probability, author, action }) {
    const { session } = this;
    const splitHere = () => {
      session.setTool(
        new SplitTool(
          session,
          points.map((point, side) => [{ point_xyz: point, neuron: supervoxels[side] }]),
        ),
      );
      return session.tool?.update();
    };
    const label = element("span.grow.clipped", {}, `${action === "adopt" ? "Adopted" : "Merged"} by ${author}`);
    return element(
      "div.row",
      { "data-link": `${supervoxels} ${points}` },
      element(
        "button.quiet.grow",
        { onclick: () => (session.viewer.position = points[0]), title: supervoxels.join(" + ") },
        label,
        percent(probability),
      ),
      button("Split here", splitHere),
    );
  }
}
