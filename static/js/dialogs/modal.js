// The one dialog, and its forms. All typing happens here, because the viewer takes the focus whenever it is hovered over.

/** @import {Child} from "../dom.js" */

import { button, byId, element } from "../dom.js";

const dialog = () => /** @type {HTMLDialogElement} */ (byId("dialog"));
export const close = () => dialog().close();

/** @type {(heading: string, ...parts: Child[]) => void} */
export function show(heading, ...parts) {
  const top = element("div.row", {}, element("h2.grow", {}, heading), button("Close", close));
  dialog().replaceChildren(...element("div", {}, top, ...parts).childNodes);
  dialog().showModal();
  /** @type {HTMLElement | null} */ (dialog().querySelector("[autofocus]"))?.focus();
}

/** @type {(heading: string, sentences: string[], label: string) => Promise<boolean>} */
export function confirm(heading, sentences, label) {
  return new Promise((resolve) => {
    const agree = button(label, () => (resolve(true), close()), { look: "primary" });
    show(
      heading,
      ...sentences.map((it) => element("p", {}, it)),
      element("div.row", {}, element("span.grow"), button("Cancel", close), agree),
    );
    const onClose = () => dialog().open || (resolve(false), dialog().removeEventListener("close", onClose));
    dialog().addEventListener("close", onClose);
  });
}

/** @type {(label: string, name: string, properties?: Record<string, unknown>, tag?: string) => HTMLElement} */
export const field = (label, name, properties = {}, tag = "input") =>
  element("label.field", {}, label, element(tag, { name, autocomplete: "off", ...properties }));

/** @type {(options: Record<string, string>, properties: Record<string, unknown>, chosen?: string) => HTMLElement} */
export const select = (options, properties, chosen) =>
  element(
    "select",
    properties,
    ...Object.entries(options).map(([value, label]) =>
      element("option", { value, defaultSelected: value === chosen }, label),
    ),
  );

/** @type {(label: string, name: string, options: Record<string, string>, chosen?: string) => HTMLElement} */
export const choice = (label, name, options, chosen) =>
  element("label.field", {}, label, select(options, { name, "aria-label": label }, chosen));

/** @type {(label: string, name: string, value: string, checked?: boolean) => HTMLElement} */
export const tick = (label, name, value, checked) =>
  element("label.row", {}, element("input", { type: "checkbox", name, value, checked }), label);

/** @param {string[]} names */
export const asOptions = (names) => Object.fromEntries(names.map((name) => [name, name]));

/** @typedef {{one: (name: string) => string, all: (name: string) => string[]}} Values */

/**
 * What was typed stays if `submit` fails.
 * @type {(label: string, submit: (values: Values) => unknown, ...fields: Child[]) => HTMLElement}
 */
export function form(label, submit, ...fields) {
  const [problem, send] = [element("p.grow.reject", { role: "alert" }), element("button.primary", {}, label)];
  const made = /** @type {HTMLFormElement} */ (
    element("form", {}, ...fields, element("div.row.end", {}, problem, send))
  );
  made.onsubmit = async (event) => {
    event.preventDefault();
    const data = new FormData(made);
    send.toggleAttribute("disabled", true);
    try {
      await submit({ one: (name) => String(data.get(name) ?? ""), all: (name) => data.getAll(name).map(String) });
      problem.textContent = "";
    } catch (error) {
      problem.textContent = error instanceof Error ? error.message : String(error);
    }
    send.toggleAttribute("disabled", false);
  };
  return made;
}

/** @type {(headings: string[], rows: Child[][], whenEmpty: string) => HTMLElement} */
export function table(headings, rows, whenEmpty) {
  if (!rows.length) return element("p.muted", {}, whenEmpty);
  /** @type {(tag: string, cells: Child[]) => HTMLElement} */
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element(
    "table",
    {},
    element("thead", {}, row("th", headings)),
    element("tbody", {}, ...rows.map((cells) => row("td", cells))),
  );
}
