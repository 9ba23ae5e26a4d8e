// Bar charts, as SVG.

import { element } from "../dom.js";

/** @typedef {{label: string, value: number, hint: string, low?: number, high?: number}} Bar */

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [300, 140, 36, 8, 20];
const MOST_LABELS = 5;
const WIDEST_BAR = 34;
const LETTER_WIDTH = 5.5;

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => SVGElement} */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @param {number} value The next round number whose half is whole. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return power * ([2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * @param {string} caption
 * @param {Bar[]} bars
 * @param {boolean} areShares
 */
export function barChart(caption, bars, areShares = false) {
  const top = areShares ? 1 : roundUp(Math.max(...bars.map((it) => it.value), 0));
  const y = (/** @type {number} */ value) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - value / top);
  const [step, every] = [(WIDTH - LEFT) / bars.length, Math.ceil(bars.length / MOST_LABELS)];
  const [width, letters] = [Math.min(0.75 * step, WIDEST_BAR), Math.floor((step * every) / LETTER_WIDTH)];
  const grid = [0, top / 2, top].flatMap((value) => [
    shape("line", { class: "grid", x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    shape(
      "text",
      { x: LEFT - 5, y: y(value) + 3, "text-anchor": "end" },
      areShares ? `${100 * value}%` : value.toLocaleString("en", { notation: "compact" }),
    ),
  ]);
  const marks = bars.map(({ label, value, hint, low, high }, place) => {
    const x = LEFT + step * (place + 0.5);
    return shape(
      "g",
      {},
      shape("title", {}, `${label}: ${hint}`),
      shape("rect", { x: x - width / 2, width, y: y(value), height: y(0) - y(value) }),
      low === undefined || high === undefined ? "" : shape("line", { x1: x, x2: x, y1: y(low), y2: y(high) }),
      place % every
        ? ""
        : shape(
            "text",
            { x, y: HEIGHT - 6, "text-anchor": "middle" },
            label.length > letters ? `${label.slice(0, letters - 1)}…` : label,
          ),
    );
  });
  const plot = shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": caption },
    ...grid,
    ...marks,
  );
  return element("figure", {}, element("h3", {}, caption), plot);
}
