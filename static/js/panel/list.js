// The ranked queue.

/** @import {Item, TraceLink} from "../types.js" */
/** @import {Session} from "../session.js" */

import { showFilter } from "../dialogs/scope.js";
import { bar, button, byId, dot, element, fill } from "../dom.js";
import { COLOURS, layerOf } from "../scene.js";
import { OUTCOMES, length, percent, place, title } from "../wording.js";

const HEADINGS = {
  merges: "Queue, by expected gain",
  mergers: "Queue, by probability and size",
  suspects: "Queue, by class and cable",
  unsure: "Oldest first",
  checks: "In random order",
  neuron: "Its flags, then its endings",
  trace: "Links, as a tree from the seed",
};

const MOST_GUIDES = 8;

/** @type {string | undefined} */
let scrolledTo;

/** @param {Session} session */
export function renderList(session) {
  if (!session.items.length) return fill("list");
  const links = session.tab === "trace" ? session.tracing.trace?.links : undefined;
  const rows = links ? treeRows(session, links) : session.items.map((item) => row(session, item));
  const isFiltered = !["trace", "neuron", "checks"].includes(session.tab);
  const filter = isFiltered && button("Filter…", () => showFilter(session), { look: "quiet" });
  fill(
    "list",
    element("header.row", {}, element("h3.grow", {}, HEADINGS[session.tab]), filter),
    element("ol", {}, ...rows),
  );
  if (scrolledTo !== session.current?.key) {
    scrolledTo = session.current?.key;
    byId("list").querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
  }
}

/**
 * Links come in depth-first order. A chain keeps its column, and only a fork indents, so long axons stay readable.
 * @param {Session} session
 * @param {TraceLink[]} links
 */
function treeRows(session, links) {
  const lastChild = new Map(links.map((link) => [link.after, link]));
  const firstChild = new Map(links.toReversed().map((link) => [link.after, link]));
  /** @type {Map<string | null, string[]>} The guides that a link's descendants have to their left. */
  const inherited = new Map();
  return links.map((link) => {
    const [above, isLast] = [inherited.get(link.after) ?? [], lastChild.get(link.after) === link];
    const forks = !(isLast && firstChild.get(link.after) === link);
    inherited.set(link.supervoxels[1], forks ? [...above, isLast ? "blank" : "through"] : above);
    const guides = (forks ? [...above, isLast ? "last" : "branch"] : above).slice(-MOST_GUIDES);
    const marker = element(link.followed ? "span.dot.followed" : "span.dot.doubtful");
    return row(session, link, element("span.guides", {}, ...guides.map((it) => element(`span.${it}`)), marker));
  });
}

/**
 * @param {Session} session
 * @param {Item | TraceLink} item
 * @param {Node} [branch] Its place in a trace's tree.
 */
function row(session, item, branch) {
  const { key, status, probability, evidence } = item;
  const properties = {
    "data-key": key,
    "aria-current": key === session.current?.key,
    onclick: () => session.open(key),
  };
  const method = "followed" in item && !item.followed ? "doubtful" : String(evidence.method ?? "");
  const label =
    session.tab === "neuron"
      ? `${item.kind === "merger" ? "Flag" : "Ending"} at ${place(item.points_xyz[0])}`
      : title(item);
  const note = "cable_nm" in evidence && session.tab !== "neuron" ? length(Number(evidence.cable_nm)) : method;
  return element(
    "li",
    {},
    element(
      session.skipped.has(key) || status === "dropped" ? "button.skipped" : "button",
      properties,
      branch ?? dot(COLOURS[layerOf(item)]),
      element("span.grow.clipped", {}, branch ? item.supervoxels[1] : label),
      status === "open" ? element("span.muted", {}, note) : element(`span.badge.${status}`, {}, OUTCOMES[status]),
      bar(probability ?? 0),
      element("span.percent", {}, percent(probability)),
    ),
  );
}
