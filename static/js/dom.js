// Builds elements. Strings only ever become text nodes, so no name or message can turn into markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @param {string} selector A tag, then any classes, as in "div.row.muted".
 * @param {Record<string, unknown>} properties Those with a hyphen are set as attributes.
 * @param {Child[]} children
 */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined) continue;
    if (name.includes("-")) made.setAttribute(name, String(value));
    else Object.assign(made, { [name]: value });
  }
  made.append(...present(children));
  return made;
}

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Puts new contents in a region. Parts that look the same are kept, so that a live update cannot swallow a click;
 * handlers must therefore not close over anything that the part does not show or hold in an attribute.
 * @param {string} id
 * @param {Child[]} children
 */
export function fill(id, ...children) {
  const region = byId(id);
  const wanted = [...element("div", {}, ...children).childNodes];
  wanted.forEach((node, position) => {
    const old = region.childNodes[position];
    if (!old) region.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (region.childNodes.length > wanted.length) region.lastChild?.remove();
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {{key?: string, look?: string, disabled?: boolean}} options
 */
export const button = (label, onclick, { key, look = "", disabled = false } = {}) =>
  element(
    `button.${look}`,
    { type: "button", onclick, disabled },
    label,
    key && element("kbd", { "aria-hidden": true }, key),
  );

/** @param {string} colour */
export function dot(colour) {
  const made = element("span.dot");
  made.style.color = colour;
  return made;
}

/** @param {number} share From 0 to 1. */
export function bar(share) {
  const filled = element("span");
  filled.style.width = `${(100 * share).toFixed(1)}%`;
  return element("div.bar", {}, filled);
}
