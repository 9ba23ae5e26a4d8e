// What this tab is looking at, and how it moves from one thing to the next.

/** @import {Account, Click, Item, ItemDetail, NeuronRecord, Note, Progress, Project, Queue, Scope, Selection, SplitPreview} from "./types.js" */
/** @import {Tool} from "./tools/tool.js" */
/** @import {Viewer} from "./viewer.js" */

import { api } from "./api.js";
import { Editing } from "./editing.js";
import { NotFound } from "./http.js";
import { itemNeurons, layerOf, sceneOf } from "./scene.js";
import { showError } from "./toasts.js";
import { Tracing } from "./tracing.js";

// The list reaches this far beyond the current item.
const LOOK_AHEAD = 40;
const MOST_LISTED = 5000;
const MOST_PREFERRED = 10;
const SETTLE_MS = 200;

/** @param {Item} item */
export const isAnswerable = (item) => item.status === "open" || item.status === "unsure";
const ignore = () => {};

export class Session {
  /** @type {Queue | "trace"} */
  tab = "merges";
  /** @type {Scope} */
  filter = {};
  /** @type {string | null} A named version, which can only be looked at. */
  version = null;
  /** @type {Item[]} */
  items = [];
  /** @type {Progress | null} */
  progress = null;
  /** @type {ItemDetail | null} */
  current = null;
  /** @type {{before: number, at: number} | null} The current item's earlier revision, if it has changed while open. */
  changed = null;
  /** @type {SplitPreview | "loading" | null} For a merger flag. */
  proposedCut = null;
  /** @type {Selection | null} */
  selection = null;
  /** @type {{selection: Selection, record: NeuronRecord} | null} The neuron of the Neuron tab. */
  subject = null;
  /** @type {Tool | null} */
  tool = null;
  /** @type {Note[]} Those round the view. */
  notes = [];
  /** @type {Set<string>} */
  skipped = new Set();
  online = true;
  tracing = new Tracing(this);
  editing = new Editing(this);

  // Replies can be slow and out of order. One that was asked for before the latest move or load is dropped.
  moves = 0;
  #loads = 0;
  #surveys = 0;
  #surveyTimer = 0;
  /** @type {Promise<void>} */
  #latestLoad = Promise.resolve();
  /** @type {string[]} The item that is leased and prefetched for after the current one. */
  #upcoming = [];
  /** @type {Set<string>} Those that stood above an item that was opened by hand. Others may rise above the current one. */
  #passed = new Set();

  /**
   * @param {Project} project
   * @param {Account} me
   * @param {Viewer} viewer
   * @param {() => void} render
   */
  constructor(project, me, viewer, render) {
    this.project = project;
    this.me = me;
    this.viewer = viewer;
    this.render = render;
  }

  get canPreview() {
    return !this.version && this.project.supervoxels > 0;
  }

  get canEdit() {
    return this.me.role !== "viewer" && this.canPreview;
  }

  /** @param {{author: string}} edit */
  canUndo({ author }) {
    return this.canEdit && (this.me.role === "lead" || this.me.name === author);
  }

  get traceId() {
    return this.tab === "trace" ? this.tracing.trace?.trace_id : undefined;
  }

  get revision() {
    return this.progress?.revision ?? 0;
  }

  /** @param {Queue | "trace"} tab */
  async showTab(tab) {
    // The server hides the neurons of open blind checks until they are released.
    const isLeavingChecks = this.tab === "checks" && tab !== "checks" && this.me.role !== "viewer";
    const move = this.#enter(tab);
    if (isLeavingChecks) await api.release();
    if (tab === "trace") this.tracing.prepare();
    await this.load();
    if (move === this.moves) await this.openNext([]);
  }

  /** @param {Scope} filter */
  async setFilter(filter) {
    // A filter that the server refuses must not take the place of one that works.
    await api.queue("merges", filter, 0);
    this.filter = filter;
    await this.showTab(this.tab);
  }

  /** @param {string | null} version */
  async showVersion(version) {
    const { selection } = this;
    this.version = version;
    await Promise.all([this.showTab("merges"), this.survey()]);
    if (selection) await this.select({ point_xyz: selection.point_xyz }).catch(ignore);
  }

  /** @param {string} neuronId */
  async workOn(neuronId) {
    this.subject = await this.#fetchSubject(neuronId);
    await this.showTab("neuron");
  }

  /**
   * Makes an item the current one, and moves the view to it.
   * @param {string} key
   */
  async open(key) {
    const move = ++this.moves;
    const item = await api.item(key, this.canEdit, this.traceId);
    if (move !== this.moves) return;
    const keys = this.items.map((it) => it.key);
    this.#passed = new Set(keys.slice(0, keys.indexOf(key) + 1));
    this.#present(item);
  }

  /**
   * Opens any item, in the queue that it belongs to.
   * @param {string} key
   * @param {number | null} [traceId]
   */
  async pick(key, traceId) {
    if (!this.items.some((item) => item.key === key)) {
      const before = this.moves;
      const [item, trace] = await Promise.all([
        api.item(key, false, traceId ?? undefined),
        traceId && api.trace(traceId),
      ]);
      if (before !== this.moves) return;
      if (trace) this.tracing.trace = trace;
      const home = trace ? "trace" : item.source === "check" ? "checks" : layerOf(item);
      const move = this.#enter(this.tab === "neuron" && !trace ? "neuron" : home);
      await this.load();
      if (move !== this.moves) return;
    }
    await this.open(key);
  }

  /** @param {1 | -1} direction */
  async step(direction) {
    const item = this.items[Math.max(this.#position + direction, 0)];
    if (item) await this.open(item.key);
  }

  async skip() {
    if (this.current && isAnswerable(this.current) && !this.tool) this.skipped.add(this.current.key);
    await this.openNext(this.following);
  }

  async reviewSkipped() {
    this.skipped.clear();
    this.#passed.clear();
    await this.openNext([]);
  }

  /**
   * Shows a neuron on its own, without moving the view.
   * @param {Click | string} where A place, or any ID.
   */
  async select(where) {
    const move = ++this.moves;
    const selection = await (typeof where === "string"
      ? api.select(where, this.version)
      : api.selectAt(where, this.version));
    if (move === this.moves) {
      [this.current, this.selection, this.tool] = [null, selection, null];
      this.tracing.prepare(selection.supervoxel);
      this.show();
    }
    return selection;
  }

  /** @param {Tool | null} tool */
  setTool(tool) {
    ++this.moves;
    [this.tool, this.tracing.picking] = [tool, null];
    this.show();
  }

  /** Catches up with what has happened elsewhere. The view stays where it is, unless nothing was open. */
  async refresh() {
    const [move, { current: old, selection: selected }] = [this.moves, this];
    await this.load();
    if (move !== this.moves) return;
    if (!old && !selected && !this.tool) {
      const item = await this.#next([]);
      if (move === this.moves && !this.current && !this.selection) this.#present(item);
      return;
    }
    /** @type {(error: unknown) => ItemDetail | null} */
    const asGone = (error) => old && (error instanceof NotFound ? { ...old, status: "mended" } : old);
    const [current, selection] = await Promise.all([
      old && api.item(old.key, this.canEdit && !document.hidden, this.traceId).catch(asGone),
      selected && api.selectAt({ point_xyz: selected.point_xyz }, this.version),
    ]);
    const shown = this.current;
    // A move that was already under way may have ended meanwhile.
    const hasMoved =
      move !== this.moves || shown?.key !== old?.key || this.selection?.point_xyz.join() !== selected?.point_xyz.join();
    if (hasMoved || (current && shown && current.revision < shown.revision)) return;
    [this.current, this.selection] = [current, selection];
    if (shown && current?.neurons.some((neuron, side) => neuron.mesh_id !== shown.neurons[side].mesh_id)) {
      this.changed = { before: shown.revision, at: performance.now() };
      this.#proposeCut(current);
    }
    this.show();
  }

  /** Fetches the joined neurons, open items and notes round the view. */
  async survey() {
    if (!this.project.supervoxels) return;
    const survey = ++this.#surveys;
    const surroundings = await api.surroundings(this.viewer.position, this.version);
    if (survey !== this.#surveys) return;
    this.notes = surroundings.notes;
    this.viewer.surround(surroundings);
  }

  /** Once the view has come to rest. */
  surveySoon() {
    clearTimeout(this.#surveyTimer);
    this.#surveyTimer = setTimeout(() => this.online && this.survey(), SETTLE_MS);
  }

  /** Reloads the list and the progress, and resolves when no later load is still on its way. */
  async load() {
    let awaited = (this.#latestLoad = this.#fetchList(++this.#loads));
    for (await awaited; awaited !== this.#latestLoad; ) await (awaited = this.#latestLoad);
  }

  /** The keys of the items that come after the current one. */
  get following() {
    const keys = this.items.filter(isAnswerable).map((item) => item.key);
    return [...this.#upcoming, ...keys.filter((key) => key !== this.current?.key && !this.#passed.has(key))];
  }

  /** @param {string[]} preferred The first of these that still waits is opened, or else the first in the queue. */
  async openNext(preferred) {
    const move = ++this.moves;
    const item = await this.#next(preferred);
    if (move === this.moves) this.#present(item);
  }

  show() {
    this.viewer.picking = Boolean(this.tool || this.tracing.picking);
    this.viewer.show(sceneOf(this));
    this.render();
  }

  get #position() {
    return this.items.findIndex((item) => item.key === this.current?.key);
  }

  /** The queue that is listed, and what is wanted of it. Null where the server has nothing to list. */
  get #wanted() {
    const { tab, filter, subject } = this;
    if (this.version || tab === "trace") return null;
    if (tab !== "neuron") return { queue: tab, scope: filter };
    return subject && { queue: tab, scope: { neuron: subject.selection.supervoxel } };
  }

  /** @param {Queue | "trace"} tab */
  #enter(tab) {
    [this.tab, this.items, this.current, this.selection, this.tool, this.#upcoming] = [tab, [], null, null, null, []];
    this.#passed.clear();
    return ++this.moves;
  }

  /** @param {ItemDetail | null} item */
  #present(item) {
    [this.current, this.selection, this.tool, this.changed, this.#upcoming] = [item, null, null, null, []];
    if (item) this.viewer.position = item.points_xyz[0];
    this.#proposeCut(item);
    this.show();
    // Only a head start; if it fails, opening that item will say so.
    if (item) this.#prepareNext(item).catch(ignore);
  }

  /** @param {ItemDetail | null} item */
  async #proposeCut(item) {
    this.proposedCut = item?.kind === "merger" && isAnswerable(item) ? "loading" : null;
    if (!item || !this.proposedCut) return;
    const preview = await api.proposedCut(item.key).catch(showError);
    if (this.current?.key !== item.key) return;
    this.proposedCut = preview?.sides.length ? preview : null;
    this.show();
  }

  /** @param {string} neuronId */
  async #fetchSubject(neuronId) {
    const [selection, record] = await Promise.all([api.select(neuronId), api.record(neuronId, 0)]);
    return { selection, record };
  }

  /** @param {number} load */
  async #fetchList(load) {
    const [wanted, limit] = [this.#wanted, Math.max(this.#position, this.skipped.size) + LOOK_AHEAD];
    const [page, { stored, trace }, subject] = await Promise.all([
      wanted ? api.queue(wanted.queue, wanted.scope, Math.min(limit, MOST_LISTED)) : api.queue("merges", {}, 0),
      this.tracing.fetch(this.tab === "trace"),
      this.tab === "neuron" && this.subject ? this.#fetchSubject(this.subject.selection.supervoxel) : this.subject,
    ]);
    if (load !== this.#loads) return;
    [this.progress, this.subject, this.tracing.stored, this.tracing.trace] = [page.progress, subject, stored, trace];
    this.items = this.tab === "trace" ? (trace?.links ?? []) : page.items;
  }

  /**
   * The server hands a proofreader an item that nobody else has. A trace's links, and a viewer's, come from the list.
   * @param {string[]} preferred
   * @param {string[]} besides
   */
  async #next(preferred, besides = []) {
    const [wanted, skipped] = [this.#wanted, [...this.skipped, ...this.editing.saving, ...besides]];
    preferred = preferred.filter((key) => !skipped.includes(key));
    if (wanted && this.canEdit) {
      return api.takeNext(wanted.queue, wanted.scope, skipped.slice(-MOST_LISTED), preferred.slice(0, MOST_PREFERRED));
    }
    const status = this.tab === "unsure" ? "unsure" : "open";
    const waiting = this.items.filter((it) => it.status === status && !skipped.includes(it.key)).map((it) => it.key);
    const key = [...preferred, ...waiting].find((it) => waiting.includes(it));
    return key ? api.item(key, this.canEdit, this.traceId) : null;
  }

  /** @param {ItemDetail} current */
  async #prepareNext(current) {
    const move = this.moves;
    if (this.following.length < LOOK_AHEAD / 2) await this.load();
    const item = move === this.moves && (await this.#next(this.following, [current.key]));
    if (!item || move !== this.moves) return;
    this.#upcoming = [item.key];
    const neurons = item.kind === "merger" ? (await api.proposedCut(item.key)).sides : [];
    neurons.push(...itemNeurons(item).map(({ neuron }) => neuron));
    const meshIds = neurons.map((neuron) => neuron.mesh_id);
    // If the two items share a neuron, accepting this one changes what the next shows.
    const isShared = current.neurons.some((neuron) => meshIds.includes(neuron.mesh_id));
    if (isShared && current.joined_mesh_id) meshIds.push(current.joined_mesh_id);
    this.viewer.prefetch(item.points_xyz[0], meshIds);
  }
}
