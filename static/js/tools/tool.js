// What the merge, split and path tools have in common. While one is in hand, clicks in the viewer go to it.

/** @import {Child} from "../dom.js" */
/** @import {Scene} from "../scene.js" */
/** @import {Session} from "../session.js" */
/** @import {Click} from "../types.js" */

import { button, element } from "../dom.js";
import { keyOf } from "../keys.js";

/**
 * @typedef {object} Tool
 * @property {string} name
 * @property {(click: Click, markerId?: string) => Promise<void>} click
 * @property {() => Promise<void>} update Works its preview out again.
 * @property {() => Promise<void>} accept
 * @property {() => Partial<Scene>} scene
 * @property {() => Child[]} card
 */

/** Drops a reply if another has been asked for since. */
export class Latest {
  #asked = 0;
  isPending = false;

  /**
   * @template T
   * @param {Session} session
   * @param {() => Promise<T>} ask
   * @param {(reply: T) => void} take
   */
  async run(session, ask, take) {
    const asked = ++this.#asked;
    this.isPending = true;
    session.show();
    try {
      const reply = await ask();
      if (asked === this.#asked) take(reply);
    } finally {
      if (asked === this.#asked) this.isPending = false;
      session.show();
    }
  }
}

/** @type {(session: Session, name: string, instruction: string, isPending: boolean) => HTMLElement} */
export const toolHeading = (session, name, instruction, isPending) =>
  element(
    "div.row",
    { "data-tool": name, "aria-busy": isPending },
    element("div.grow", {}, element("h3", {}, name), element("h2", {}, instruction)),
    isPending && element("span.spinner"),
    button("Close", () => session.setTool(null), { key: keyOf("escape") }),
  );
