// The lead's figures, and each person's batches of work with their rollback.

/** @import {Session} from "../session.js" */
/** @import {Dashboard, Estimate, Rate, Work} from "./api.js" */
/** @import {Bar} from "./plots.js" */
/** @import {Page} from "./project.js" */

import { close, confirm, table } from "../dialogs/modal.js";
import { button, element } from "../dom.js";
import { toast } from "../toasts.js";
import { OUTCOMES, STATUSES, count, moment, plural } from "../wording.js";
import { teamApi } from "./api.js";
import { barChart } from "./plots.js";

const HOUR_MS = 3600e3;
const HOURS_PLOTTED = 48;
const CHECKS_DRAWN = 50;

const share = (/** @type {number} */ value) => `${Math.round(100 * value)}%`;
/** @param {Rate} rate */
export const describeRate = ({ hits, total, low, high }) =>
  total ? `${share(hits / total)} of ${count(total)} (${share(low)} to ${share(high)})` : "–";
/** @type {(label: string, rate: Rate) => Bar} */
const rateBar = (label, rate) =>
  rate.total
    ? { label, value: rate.hits / rate.total, hint: describeRate(rate), low: rate.low, high: rate.high }
    : { label, value: 0, hint: "none" };
/** @type {(label: string, value: number) => Bar} */
const countBar = (label, value) => ({ label, value, hint: count(Math.round(value)) });

/** @param {Dashboard["hours"]} hours Idle hours, which the server leaves out, are drawn as zero. */
function hourBars(hours) {
  const decisions = new Map(hours.map((it) => [Date.parse(it.start), it.decisions]));
  const times = [...decisions.keys()];
  const last = times.at(-1) ?? Math.floor(Date.now() / HOUR_MS) * HOUR_MS;
  const length = Math.min(Math.max((last - (times[0] ?? last)) / HOUR_MS + 1, 8), HOURS_PLOTTED);
  return Array.from({ length }, (_, place) => last - (length - 1 - place) * HOUR_MS).map((time) =>
    countBar(new Date(time).toLocaleTimeString("en-GB", { timeStyle: "short" }), decisions.get(time) ?? 0),
  );
}

/** @param {Dashboard["hours"]} hours */
function totalBars(hours) {
  let total = 0;
  const byDay = new Map(
    hours.map((it) => [
      new Date(it.start).toLocaleDateString("en-GB", { day: "numeric", month: "short", year: "2-digit" }),
      (total += it.decisions),
    ]),
  );
  return [...byDay].map(([day, sum]) => countBar(day, sum));
}

/** @type {(session: Session, purpose: string, leastProbability?: number) => HTMLElement} */
export const drawButton = (session, purpose, leastProbability) =>
  button(`Draw ${CHECKS_DRAWN} checks`, async () => {
    const { checks } = await teamApi.drawChecks(purpose, CHECKS_DRAWN, leastProbability);
    toast(`Added ${plural(checks, "blind check")} to the Checks queue.`);
    await session.refresh();
  });

/** @type {(heading: string, value: string, detail: string, action?: Node) => HTMLElement} */
const tile = (heading, value, detail, action) =>
  element(
    "div.tile",
    { "data-tile": heading },
    element("h3", {}, heading),
    element("strong", {}, value),
    element("p.muted", {}, detail),
    action,
  );

/** @type {(heading: string, estimate: Estimate, noun: string, action: Node) => HTMLElement} */
function estimateTile(heading, { population, rate }, noun, action) {
  const [low, high] = [rate.low, rate.high].map((it) => count(Math.round(it * population)));
  if (!rate.total) return tile(heading, "–", `No audit yet of the ${plural(population, noun)}.`, action);
  const detail = `${low} to ${high} of ${plural(population, noun)}, from ${plural(rate.total, "check")}.`;
  return tile(heading, `About ${count(Math.round((population * rate.hits) / rate.total))}`, detail, action);
}

/** @type {Page} */
export async function dashboardPage(session) {
  const figures = await teamApi.dashboard();
  const { rate, kappa, disputes } = figures.agreement;
  const { open = 0, total = 0 } = session.progress?.queues.merges ?? {};
  const agreed = rate.total
    ? `${describeRate(rate)}${kappa === null ? "" : `; κ = ${kappa.toFixed(2)}`}.`
    : "No answer has been checked by a second person.";
  const disputed = disputes.map((it) => [
    `${OUTCOMES[it.decision]} by ${it.author}`,
    it.checker,
    button(`Look at edit ${it.edit_id}`, () => (close(), session.pick(it.item))),
  ]);
  return [
    element(
      "div.tiles",
      {},
      tile(
        "Merges settled",
        total ? share(1 - open / total) : "–",
        `${count(total - open)} of ${plural(total, "candidate")}.`,
      ),
      tile("Agreement", rate.total ? share(rate.hits / rate.total) : "–", agreed, drawButton(session, "decisions")),
      estimateTile("Joins still missing", figures.missing_joins, "open pair", drawButton(session, "open")),
      estimateTile("Wrong joins", figures.wrong_joins, "link", drawButton(session, "joined")),
    ),
    element(
      "div.plots",
      {},
      barChart("Decisions so far", totalBars(figures.hours)),
      barChart("Decisions in each hour", hourBars(figures.hours)),
      barChart(
        "Neurons by status",
        Object.entries(figures.statuses).map(([status, neurons]) => countBar(STATUSES[status], neurons)),
      ),
      barChart(
        "Accepted, by probability",
        figures.by_probability.map((it, bin) => rateBar(`${10 * bin}–${10 * bin + 10}%`, it)),
        true,
      ),
      barChart(
        "Accepted, by person",
        figures.people.map((it) => rateBar(it.name, it.accepted)),
        true,
      ),
      barChart(
        "Decisions an hour, by person",
        figures.people.map((it) => countBar(it.name, it.per_hour)),
      ),
    ),
    disputed.length > 0 && table(["First answer", "Disputed by", ""], disputed, ""),
  ];
}

/** @type {Page} */
export async function workPage(session, redraw) {
  const { people, batches } = await teamApi.dashboard();
  const rollBack = async (/** @type {Work} */ work) => {
    // What the person does while the lead decides is not part of what the lead has agreed to.
    const bounded = { last_edit: session.revision, ...work };
    const { edits } = await teamApi.toRollBack(bounded);
    const sentence = `${plural(edits, "edit")} by ${work.author} will stop counting. Everyone else's stay, and you can undo this.`;
    if (await confirm("Roll back?", [sentence], "Roll back"))
      await session.editing.save("rollback", () => teamApi.rollBack(bounded, session.revision));
    await redraw();
  };
  const persons = people.map((it) => [
    it.name,
    count(it.edits),
    count(Math.round(it.per_hour)),
    describeRate(it.accepted),
    button("Roll back all…", () => rollBack({ author: it.name })),
  ]);
  const runs = batches.map(({ author, first_edit, last_edit, ...it }) => [
    author,
    moment(it.start),
    it.action === "adopt" ? "An adoption" : it.action ? "A rollback" : count(it.edits),
    describeRate(it.accepted),
    it.action !== "rollback" && button("Roll back…", () => rollBack({ author, first_edit, last_edit })),
  ]);
  return [
    table(["Person", "Edits", "Decisions an hour", "Candidates accepted", ""], persons, "Nobody has edited yet."),
    runs.length > 0 && table(["Batch by", "Began", "Edits", "Candidates accepted", ""], runs, ""),
  ];
}
