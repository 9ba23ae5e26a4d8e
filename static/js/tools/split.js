// Splits a neuron between two colours of seeds. A seed is only ever a point, so it means whatever lies there now.

/** @import {Session} from "../session.js" */
/** @import {Click, Edit, Neuron, SplitPreview} from "../types.js" */
/** @import {Tool} from "./tool.js" */

import { api } from "../api.js";
import { button, dot, element } from "../dom.js";
import { keyOf } from "../keys.js";
import { splitSummary } from "../panel/parts.js";
import { COLOURS, SIDES, seedShapes, splitScene } from "../scene.js";
import { toast } from "../toasts.js";
import { plural } from "../wording.js";
import { Latest, toolHeading } from "./tool.js";

const COLOUR_NAMES = ["blue", "orange"];

/** @implements {Tool} */
export class SplitTool {
  name = "Split";
  #colour = 0;
  /** @type {SplitPreview | null} */
  #preview = null;
  /** @type {Neuron | null} Shown until there are two sides. */
  #whole = null;
  #isCurrent = false;
  #latest = new Latest();
  #seeds;
  #flag;

  /**
   * @param {Session} session
   * @param {Click[][]} seeds
   * @param {string} [flag] The merger flag that the split will answer.
   */
  constructor(session, seeds = [[], []], flag) {
    this.session = session;
    this.#seeds = seeds;
    this.#flag = flag;
    api.preparePreviews().catch(() => {});
  }

  /** @param {number} colour */
  setColour(colour = 1 - this.#colour) {
    this.#colour = colour;
    this.session.render();
  }

  /**
   * A click on a seed removes it.
   * @param {Click} click
   * @param {string} [markerId]
   */
  async click({ point_xyz: point, neuron }, markerId) {
    const [, colour, place] = markerId?.match(/^seed-(\d)-(\d+)$/) ?? [];
    // The pieces in a preview have no IDs of their own yet.
    const isSide = this.#preview?.sides.some((side) => side.neuron_id === neuron);
    const seed = { point_xyz: point, neuron: isSide ? (this.#preview?.cut ?? neuron) : neuron };
    if (colour) this.#seeds[Number(colour)].splice(Number(place), 1);
    else this.#seeds[this.#colour].push(seed);
    await this.update();
  }

  async removeLast() {
    if (this.#seeds[this.#colour].pop()) await this.update();
  }

  async removeStrays() {
    this.#seeds = this.#seeds.map((own, colour) => own.filter((_, place) => !this.#preview?.strays[colour][place]));
    await this.update();
  }

  async update() {
    const seeds = structuredClone(this.#seeds);
    this.#isCurrent = false;
    const ask = async () => {
      const preview = await api.previewSplit(seeds);
      const placed = seeds.flatMap((own, colour) => own.filter((_, place) => !preview.strays[colour][place]));
      return { preview, whole: placed.length && !preview.sides.length ? await api.selectAt(placed[0]) : null };
    };
    await this.#latest.run(this.session, ask, ({ preview, whole }) => {
      [this.#preview, this.#whole, this.#isCurrent] = [preview, whole?.neuron ?? null, true];
    });
  }

  get #strays() {
    return this.#isCurrent ? (this.#preview?.strays.flat().filter(Boolean).length ?? 0) : 0;
  }

  get #isReady() {
    return this.#isCurrent && Boolean(this.#preview?.sides.length) && !this.#strays;
  }

  /** The blue seeds stay, for the next cut in a tangle. */
  async accept() {
    const preview = this.#preview;
    if (!preview || !this.#isReady || this.session.editing.saving.has("split")) return;
    const onSaved = (/** @type {Edit} */ edit) => {
      toast("Split. The blue seeds stay, for the next cut.");
      const kept = edit.pieces[0] ?? preview.sides[0].neuron_id;
      const blue = this.#seeds[0].map((seed) => ({ ...seed, neuron: seed.neuron && kept }));
      [this.#seeds, this.#colour, this.#flag, this.#isCurrent] = [[blue, []], 1, undefined, false];
    };
    try {
      await this.session.editing.save("split", () => api.split(this.#seeds, preview.revision, this.#flag), onSaved);
    } finally {
      await this.update();
    }
  }

  scene() {
    const preview = this.#preview;
    const points = this.#seeds.map((own) => own.map((seed) => seed.point_xyz));
    const shapes = seedShapes(points, this.#isCurrent ? preview?.strays : undefined);
    if (preview?.sides.length) return splitScene(preview, shapes);
    return this.#whole ? { neurons: [{ neuron: this.#whole, colour: COLOURS.traced }], shapes } : { shapes };
  }

  card() {
    const { session } = this;
    const tool = () => /** @type {SplitTool} */ (session.tool);
    const colours = COLOUR_NAMES.map((name, colour) =>
      element(
        "button.choice",
        { "aria-pressed": colour === this.#colour, onclick: () => tool().setColour(colour) },
        dot(SIDES[colour]),
        plural(this.#seeds[colour].length, `${name} seed`),
        colour !== this.#colour && element("kbd", { "aria-hidden": true }, keyOf("split")),
      ),
    );
    const strays = element("span.grow", {}, `${plural(this.#strays, "seed")} off the neuron, in red`);
    return [
      toolHeading(session, this.name, `Click to place ${COLOUR_NAMES[this.#colour]} seeds`, this.#latest.isPending),
      element("div.answers", {}, ...colours),
      this.#preview?.sides.length
        ? splitSummary(this.#preview)
        : element(
            "p.muted",
            {},
            "Put blue on the side to keep and orange on the other, in the EM or on the mesh. Both in one supervoxel cut it.",
          ),
      this.#strays > 0 &&
        element(
          "div.row.warning",
          {},
          strays,
          button("Remove", () => tool().removeStrays()),
        ),
      element(
        "div.answers",
        {},
        button("Remove last seed", () => tool().removeLast(), { key: keyOf("removeSeed") }),
        button("Split", () => session.editing.decide("accept"), {
          key: keyOf("accept"),
          look: "accept",
          disabled: !this.#isReady || !session.canEdit,
        }),
      ),
    ];
  }
}
