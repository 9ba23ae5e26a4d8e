// The routes for running a team, and their JSON.

/** @import {Account, Decision, Edit, Scope, Status} from "../types.js" */

import { call, edit, query } from "../http.js";

/**
 * @typedef {{hits: number, total: number, low: number, high: number}} Rate
 * @typedef {{least_probability: number, crumbs_only: boolean}} Adoption
 * @typedef {{population: number, rate: Rate}} Estimate
 * @typedef {{author: string, first_edit?: number, last_edit?: number}} Work
 * @typedef {Required<Work> & {action: string | null, start: string, edits: number, accepted: Rate}} Batch
 * @typedef {{item: string, edit_id: number, decision: Decision, author: string, checker: string}} Dispute
 * @typedef {{id: number, title: string, author: string, started: string, state: string, message: string, share: number}} Job
 *
 * @typedef {object} Dashboard
 * @property {Record<Status, number>} statuses
 * @property {{start: string, decisions: number}[]} hours
 * @property {Rate[]} by_probability
 * @property {{name: string, edits: number, decisions: number, per_hour: number, accepted: Rate}[]} people
 * @property {Batch[]} batches
 * @property {{rate: Rate, kappa: number | null, disputes: Dispute[]}} agreement
 * @property {Estimate} missing_joins
 * @property {Estimate} wrong_joins
 */

const account = (/** @type {string} */ name) => `api/accounts/${encodeURIComponent(name)}`;

export const teamApi = {
  /** @type {() => Promise<Dashboard>} */
  dashboard: () => call("api/dashboard"),
  /** @type {(purpose: string, count: number, leastProbability?: number) => Promise<{checks: number}>} */
  drawChecks: (purpose, count, leastProbability) =>
    call("api/checks", { purpose, count, least_probability: leastProbability }),
  /** @type {(wanted: Adoption) => Promise<{links: number, precision: Rate}>} */
  adoptable: (wanted) => call(query("api/edits/adopt", wanted)),
  /** @type {(wanted: Adoption, revision: number) => Promise<Edit>} */
  adopt: (wanted, revision) => edit("api/edits/adopt", revision, wanted),
  /** @type {(work: Work) => Promise<{edits: number}>} */
  toRollBack: (work) => call(query("api/edits/rollback", work)),
  /** @type {(work: Work, revision: number) => Promise<Edit>} */
  rollBack: (work, revision) => edit("api/edits/rollback", revision, work),

  /** @type {() => Promise<Account[]>} */
  accounts: () => call("api/accounts"),
  /** @type {(name: string, password: string, role: string) => Promise<Account>} */
  addAccount: (name, password, role) => call("api/accounts", { name, password, role }),
  /** @type {(name: string, change: {role?: string, password?: string}) => Promise<Account>} */
  changeAccount: (name, change) => call(account(name), change, "PATCH"),
  removeAccount: (/** @type {string} */ name) => call(account(name), undefined, "DELETE"),
  /** @type {(old: string, replacement: string) => Promise<unknown>} */
  changePassword: (old, replacement) => call("password", { old, new: replacement }),
  signOut: () => call("logout", {}),

  /** @type {() => Promise<{id: number, name: string, scope: Scope}[]>} */
  assignments: () => call("api/assignments"),
  /** @type {(name: string, scope: Scope) => Promise<unknown>} */
  assign: (name, scope) => call("api/assignments", { name, scope }),
  unassign: (/** @type {number} */ id) => call(`api/assignments/${id}`, undefined, "DELETE"),

  /** @type {() => Promise<{name: string, revision: number, author: string, time: string}[]>} */
  versions: () => call("api/versions"),
  nameVersion: (/** @type {string} */ name) => call("api/versions", { name }),
  /** @type {(what: string, version: string | null) => string} */
  exportUrl: (what, version) => query(`api/exports/${what}.csv`, { version }),

  /** @type {() => Promise<{jobs: Job[], models: string[], volumes: string[], exports: string[]}>} */
  jobs: () => call("api/jobs"),
  /** @type {(kind: "precompute" | "train" | "learn" | "export", task: object) => Promise<Job>} */
  startJob: (kind, task) => call(`api/jobs/${kind}`, task),
  exportFileUrl: (/** @type {string} */ name) => `api/jobs/exports/${encodeURIComponent(name)}`,
  /** @type {(name: string) => Promise<unknown>} */
  discardExport: (name) => call(teamApi.exportFileUrl(name), undefined, "DELETE"),
  cancelJob: (/** @type {number} */ id) => call(`api/jobs/${id}/cancel`, {}),
};
