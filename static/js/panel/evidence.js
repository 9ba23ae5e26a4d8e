// What the models said of an item and, for a traced link, the picture of what they saw.

/** @import {ItemDetail} from "../types.js" */
/** @import {Session} from "../session.js" */

import { show } from "../dialogs/modal.js";
import { bar, element } from "../dom.js";
import { EVIDENCE, length } from "../wording.js";

const LEGEND =
  "Blue outlines the traced neuron (A) and orange the candidate (B). Dots are prompts, and yellow is the mask.";

/** @param {ItemDetail} item */
export function evidenceTable(item) {
  const rows = Object.entries(EVIDENCE).flatMap(([name, { label, hint, unit }]) => {
    const value = item.evidence[name];
    if (value === undefined) return [];
    const term = element("dt", { title: hint }, label);
    if (unit === "share")
      return [term, element("dd", {}, bar(Number(value))), element("dd", {}, Number(value).toFixed(2))];
    return [term, element("dd.wide", {}, unit === "nm" ? length(Number(value)) : String(value))];
  });
  return element("dl.evidence", {}, ...rows);
}

/** @param {ItemDetail} item */
const pictureUrl = (item) => `api/traces/${item.trace_id}/pictures/${item.supervoxels[1]}`;

/** @param {ItemDetail} item */
const picture = (item) =>
  element("img.picture", { src: pictureUrl(item), alt: "The prompts and masks behind this link" });

/**
 * A click enlarges the picture and lists every measurement.
 * @param {Session} session
 * @param {ItemDetail} item
 */
export function linkEvidence(session, item) {
  const { method, confirmed, gap_nm: gapNm, pruned_tips: prunedTips } = item.evidence;
  const link = session.tracing.trace?.links.find((it) => it.key === item.key && it.trace_id === item.trace_id);
  const verdict = [
    link && (link.followed ? "Followed" : prunedTips ? "Too bushy to follow" : "Doubtful, not followed"),
    confirmed === "no" ? `SENSE; ${method} does not confirm` : `by ${method}`,
    gapNm && `${length(Number(gapNm))} gap`,
  ];
  const onclick = () =>
    session.current &&
    show("Evidence", picture(session.current), element("p.muted", {}, LEGEND), evidenceTable(session.current));
  return element(
    "button.exhibit",
    { onclick, title: "Enlarge, and show the measurements" },
    picture(item),
    element("span.muted", {}, verdict.filter(Boolean).join(" · ")),
  );
}
