// What the page calls things, and how it prints numbers.

/** @import {Edit, Item, Kind} from "./types.js" */

export const count = (/** @type {number} */ number) => number.toLocaleString("en");
export const plural = (/** @type {number} */ number, /** @type {string} */ noun) =>
  `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const length = (/** @type {number} */ nm) =>
  nm < 1000 ? `${Math.round(nm)} nm` : `${(nm / 1000).toFixed(1)} µm`;
// No model is certain, so rounding never says that it is.
export const percent = (/** @type {number | null} */ share) =>
  share === null ? "–" : `${Math.min(Math.round(100 * share), 99)}%`;
export const place = (/** @type {number[]} */ point) => point.map(Math.floor).join(", ");
export const moment = (/** @type {string} */ time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

const ENDING = {
  question: "Does it go on from here?",
  accept: "It is cut",
  reject: "True ending",
  score: "best candidate",
};

/** @type {Record<Kind, {name: string, question: string, accept: string, reject: string, score: string}>} */
export const KINDS = {
  merge: {
    name: "Candidate merge",
    question: "Are these one neuron?",
    accept: "Merge",
    reject: "Keep apart",
    score: "probability",
  },
  merger: {
    name: "Possible merger",
    question: "Are two neurons joined here?",
    accept: "It is a merger",
    reject: "One neuron",
    score: "probability",
  },
  orphan: { name: "Orphan", ...ENDING },
  "single-face": { name: "Reaches one face", ...ENDING },
  "multi-face": { name: "Reaches several faces", ...ENDING },
};

/** @param {Item} item */
export function wordsFor(item) {
  if (item.source === "check")
    return { ...KINDS.merge, name: "Blind check", accept: "One neuron", reject: "Two neurons" };
  return item.trace_id ? { ...KINDS.merge, name: "Traced link", score: "Probe-EM score" } : KINDS[item.kind];
}

/** @param {Item} item */
export const title = (item) =>
  item.kind === "merge" ? item.supervoxels.join(" + ") : `${item.supervoxels[0]} · ${wordsFor(item).name}`;

/** @type {Record<string, string>} */
export const OUTCOMES = {
  accept: "Accepted",
  reject: "Rejected",
  unsure: "Unsure",
  joined: "Already joined",
  parted: "Already kept apart",
  mended: "Settled by an edit",
  dropped: "Dropped",
};

/** @type {Record<string, string>} */
export const STATUSES = {
  "in-progress": "In progress",
  "needs-review": "Needs review",
  complete: "Complete",
  "not-a-neuron": "Not a neuron",
};
const REASONS = { "true-ending": "True ending", "volume-exit": "Volume exit", "image-defect": "Image defect" };

/** @param {Edit} edit What was done, and to what. */
export function describe({ action, item, reason, text, links, severs, pieces, undoes, redoes, withdraws }) {
  const phrases = {
    adopt: ["Adopted", plural(links, "automatic merge")],
    "accept-trace": ["Accepted", plural(links, "traced link")],
    split: [
      "Split",
      pieces.length ? `a supervoxel, into ${pieces.join(" and ")}` : `${plural(severs, "merge")} taken out`,
    ],
    note: ["Note", text || "tags"],
    status: ["Status", STATUSES[text ?? ""]],
    check: ["Checked", "a blind check"],
    undo: ["Undid", `edit ${undoes}`],
    redo: ["Redid", `edit ${redoes}`],
    rollback: ["Rolled back", plural(withdraws, "edit")],
  };
  return (
    phrases[/** @type {keyof typeof phrases} */ (action)] ?? [
      reason ? REASONS[reason] : OUTCOMES[action],
      item ? title(item) : "",
    ]
  );
}

/** @type {Record<string, {label: string, hint: string, unit?: "share" | "nm"}>} */
export const EVIDENCE = {
  sense_ab: {
    label: "SENSE, blue to orange",
    unit: "share",
    hint: "How much of orange the mask grown from blue covers",
  },
  sense_ba: {
    label: "SENSE, orange to blue",
    unit: "share",
    hint: "How much of blue the mask grown from orange covers",
  },
  shape: { label: "SHAPE plausibility", unit: "share", hint: "How much the surface looks like one neurite's" },
  affinity: {
    label: "Open contact",
    unit: "share",
    hint: "The mean affinity across the contact; a membrane lowers it",
  },
  dasv: { label: "SAM 2", unit: "share", hint: "How well its masks carry over from one to the other" },
  imported: { label: "Imported from", hint: "Another tool proposed this merge" },
  aim: { label: "Ends in line", unit: "share", hint: "How well the two point at each other; no network has looked" },
  via: { label: "Steps over", hint: "This small supervoxel probably belongs to both, and lies between them" },
  membrane: { label: "Membrane", unit: "share", hint: "How clearly one runs through the supervoxel here" },
  stray_um3: { label: "Parts off, µm³", hint: "The volume beyond that membrane" },
  method: { label: "Checked by", hint: "PEC works within a section, ASP across sections" },
  confirmed: {
    label: "SAM 2 confirms",
    hint: "The other evidence can carry a link that SAM 2 does not confirm",
  },
  votes: { label: "Trials passed", hint: "Each trial prompts SAM 2 from both sides" },
  overlap_ab: {
    label: "SAM 2, blue to orange",
    unit: "share",
    hint: "How much of orange the mask prompted from blue covers",
  },
  overlap_ba: {
    label: "SAM 2, orange to blue",
    unit: "share",
    hint: "How much of blue the mask prompted from orange covers",
  },
  occupancy: { label: "Profile covered", unit: "share", hint: "How much of orange the propagated mask covers" },
  precision: { label: "Mask on profile", unit: "share", hint: "How much of the propagated mask lies on orange" },
  returned: {
    label: "Prompt regained",
    unit: "share",
    hint: "How much of blue a mask followed back from orange covers",
  },
  pruned_tips: { label: "Tips of orange", hint: "So many suggest glia or a merger, so it was not followed" },
  sections: { label: "Frames followed", hint: "How far the mask was propagated" },
  gap_nm: { label: "Gap", unit: "nm", hint: "The two do not touch" },
  apart_nm: { label: "Skeletons apart", unit: "nm", hint: "Too far for SHAPE to see both" },
  somas: { label: "Somas", hint: "Each counts as a face" },
  at_synapse: { label: "Ends at a synapse", hint: "Such endings are mostly true ones" },
  cable_nm: { label: "Cable", unit: "nm", hint: "Skeleton length; for a merge, that of the shorter supervoxel" },
  flagged_nodes: { label: "Flagged nodes", hint: "Neighbouring skeleton nodes that SHAPE finds implausible" },
  faces: { label: "Volume faces reached", hint: "A whole neurite usually reaches two" },
  open_endings: { label: "Open endings", hint: "Skeleton tips inside the volume that nobody has ruled on" },
};
