// Starts, follows and cancels precompute and training.

/** @import {Job} from "./api.js" */
/** @import {Page} from "./project.js" */

import { asOptions, choice, field, form, table, tick } from "../dialogs/modal.js";
import { regionField, regionFrom } from "../dialogs/scope.js";
import { bar, button, element, fill } from "../dom.js";
import { moment } from "../wording.js";
import { teamApi } from "./api.js";

const NETWORKS = {
  sense: "SENSE",
  shape: "SHAPE",
  ranker: "Ranker",
  trunk: "Trunk",
  ffn: "FFN",
  sam2: "SAM 2 adapter",
};
/** @type {Record<string, string>} */
const LOOKS = { running: "unsure", done: "accept", failed: "reject", cancelled: "muted" };

/** @param {Job[]} jobs The Cancel button stands apart, so that progress cannot replace it under a click. */
export function jobList(jobs) {
  const running = jobs.find((job) => job.state === "running");
  const rows = jobs.map((job) => [
    job.title,
    `${job.author}, ${moment(job.started)}`,
    element(`span.badge.${LOOKS[job.state]}`, {}, job.state),
    element("div", {}, job.message, job === running && bar(job.share)),
  ]);
  return [
    element(
      "div",
      { "data-job": running?.id },
      running && button(`Cancel: ${running.title}`, () => teamApi.cancelJob(running.id)),
    ),
    table(["Job", "Started by", "State", ""], rows, "No job has been started from the page."),
  ];
}

/** @param {string[]} names */
export const exportList = (names) =>
  names.map((name) =>
    element(
      "div.row",
      {},
      element("a.grow", { href: teamApi.exportFileUrl(name), download: name }, name),
      button("Delete", () => teamApi.discardExport(name).then(followJobs)),
    ),
  );

/** Brings the list up to date, if it is open. */
export async function followJobs() {
  const isOpen = () => document.querySelector("dialog[open] #jobs");
  const reply = isOpen() && (await teamApi.jobs());
  if (reply && isOpen()) fill("jobs", ...jobList(reply.jobs));
  if (reply && document.getElementById("exports")) fill("exports", ...exportList(reply.exports));
}

/** @type {Page} */
export async function jobsPage(session) {
  const { jobs, models, volumes } = await teamApi.jobs();
  const precompute = form(
    "Precompute",
    ({ one }) => teamApi.startJob("precompute", { models: one("models") || null }),
    choice("With the models", "models", { "": "The server's", ...asOptions(models) }),
  );
  const learn = form(
    "Learn",
    ({ one }) => teamApi.startJob("learn", { minutes: Number(one("learning")) }),
    element(
      "p.muted",
      {},
      "Fine-tunes the models on the neurons proofread so far. If they then do better on held-out ones, the queue is made anew. Every decision stays.",
    ),
    field("Minutes of learning", "learning", { type: "number", min: 0.01, step: "any", value: 20, required: true }),
  );
  const ticks = volumes.map((name) => tick(name, "volumes", name));
  const train = form(
    "Train",
    (values) => {
      const [box, { one, all }] = [regionFrom(values), values];
      const material = { volumes: all("volumes"), box_xyz: box.length ? [box.slice(0, 3), box.slice(3)] : null };
      return teamApi.startJob("train", {
        network: one("network"),
        models: one("into"),
        minutes: Number(one("minutes")),
        ...material,
      });
    },
    element(
      "div.row",
      {},
      choice("Fine-tune", "network", NETWORKS),
      field("Minutes", "minutes", { type: "number", min: 0.01, step: "any", value: 20, required: true }),
      field("Into the models", "into", {
        value: "ours",
        required: true,
        pattern: "[A-Za-z0-9][\\w\\-]*",
        title: "Letters, digits, - and _",
      }),
    ),
    regionField(session, "On a region that is proofread throughout", []),
    ticks.length > 0 && element("fieldset", {}, element("legend", {}, "On labelled volumes"), ...ticks),
  );
  return [
    element("div.job-forms", {}, element("div.stack", {}, learn, precompute), train),
    element("div.stack", { id: "jobs" }, ...jobList(jobs)),
  ];
}
