// Adopting the automatic result, with its audited precision in view.

/** @import {Page} from "./project.js" */

import { close } from "../dialogs/modal.js";
import { button, element } from "../dom.js";
import { toast } from "../toasts.js";
import { plural } from "../wording.js";
import { teamApi } from "./api.js";
import { describeRate, drawButton } from "./dashboard.js";

/** @type {Page} */
export async function adoptPage(session) {
  if (!session.progress?.precomputed)
    return [element("p.muted", {}, "There is no automatic result yet; run a precompute under Jobs.")];
  const slider = /** @type {HTMLInputElement} */ (
    element("input", { type: "range", min: 50, max: 99, value: 90, "aria-label": "Least probability", oninput: update })
  );
  const threshold = () => (slider.value === slider.min ? 0 : Number(slider.value) / 100);
  const crumbs = /** @type {HTMLInputElement} */ (element("input", { type: "checkbox", onchange: update }));
  const offer = element("div.stack");

  async function update() {
    const asked = threshold();
    const wanted = { least_probability: asked, crumbs_only: crumbs.checked };
    const { links, precision } = await teamApi.adoptable(wanted);
    if (asked !== threshold() || wanted.crumbs_only !== crumbs.checked) return;
    const onSaved = async (/** @type {{links: number}} */ edit) => {
      toast(`Adopted ${plural(edit.links, "merge")} as one edit.`);
      await session.showTab(session.tab);
    };
    const adopt = () => (
      close(),
      session.editing.save("adopt", () => teamApi.adopt(wanted, session.revision), onSaved)
    );
    const audit = precision.total
      ? `Blind checks found right: ${describeRate(precision)}.`
      : "Their precision has not been audited. Draw some checks, and answer them first.";
    offer.replaceChildren(
      element(
        "h2",
        {},
        `${plural(links, "new merge")} ${asked ? `at ${slider.value}% or more` : "in the whole automatic result"}`,
      ),
      element(precision.total ? "p" : "p.unsure", {}, audit),
      element(
        "div.row",
        {},
        drawButton(session, "automatic", asked),
        button("Adopt", adopt, { look: "primary", disabled: !links }),
      ),
    );
  }

  await update();
  const effect =
    "The automatic result's merges enter the proofread state unreviewed, as one edit that you can undo. Neurons that were kept apart stay apart, as do two somas.";
  const onlyCrumbs = element("label.row", {}, crumbs, "Only crumbs, which are too small for the queue");
  return [element("p.muted", {}, effect), slider, onlyCrumbs, offer];
}
