// Helpers that build elements. Every string becomes a text node, so nothing from the program can become markup.

import { clamp, printable } from "./format.js";

/** @typedef {Node | string | null | undefined | false} Child */

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  const present = children.filter((child) => child != null && child !== false);
  parent.replaceChildren(...present.map((child) => (typeof child === "string" ? printable(child) : child)));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string | number | boolean | undefined>} attributes A string is the class.
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (value !== undefined) made.setAttribute(name, printable(String(value)));
  }
  fill(made, ...children);
  return made;
}

/** @param {string} text @param {() => void} press @param {Record<string, string | number>} [attributes] */
export function button(text, press, attributes) {
  const made = element("button", { type: "button", ...attributes }, text);
  made.onclick = press;
  return made;
}

/**
 * A row of buttons of which one is pressed.
 * @param {string} label
 * @param {string[]} names
 * @param {(index: number) => void} choose
 */
export function switcher(label, names, choose) {
  const buttons = names.map((name, index) => button(name, () => choose(index)));
  const node = element("div", { class: "switcher", role: "group", "aria-label": label }, ...buttons);
  node.hidden = names.length < 2;
  const mark = (/** @type {number} */ chosen) =>
    buttons.forEach((each, index) => each.setAttribute("aria-pressed", String(index === chosen)));
  return { node, mark };
}

/**
 * Runs an action for each key that is pressed.
 * @param {HTMLElement} target
 * @param {Record<string, (event: KeyboardEvent) => void>} actions
 */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const action = actions[event.key] ?? actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
}

/** A line that explains some keys. @param {[keys: string, effect: string][]} keys @param {string} [before] */
export function keyHelp(keys, before) {
  const item = (/** @type {[string, string]} */ [names, effect]) =>
    element("span", {}, ...names.split(" ").map((name) => element("kbd", {}, name)), ` ${effect}`);
  return element("p", "help", before && element("span", {}, before), ...keys.map(item));
}

/** @param {string[]} notes */
export function noteList(notes) {
  const withCode = (/** @type {string} */ note) =>
    note.split("`").map((text, index) => (index % 2 ? element("code", {}, text) : text));
  const item = (/** @type {string} */ note) =>
    element("li", {}, ...(note.split("`").length % 2 ? withCode(note) : [note]));
  return notes.length > 0 && element("ul", "notes", ...notes.map(item));
}

/** @typedef {[term: string, value: Child, detail?: Child]} Fact */

/** @param {(Fact | null | false)[]} facts */
export function factList(facts, className = "facts") {
  const item = (/** @type {Fact} */ [term, value, detail]) =>
    element("div", {}, element("dt", {}, term), element("dd", {}, value), detail && element("dd", "detail", detail));
  return element("dl", className, ...facts.map((fact) => fact && item(fact)));
}

export const tooltip = element("div", { class: "tooltip", role: "tooltip", hidden: true });
addEventListener("keydown", () => (tooltip.hidden = true));

/**
 * Shows lines of text next to the pointer, for as long as `describe` gives any.
 * @param {HTMLElement} target
 * @param {(event: PointerEvent) => string[] | undefined} describe
 */
export function onHover(target, describe) {
  target.addEventListener("pointerleave", () => (tooltip.hidden = true));
  target.addEventListener("pointermove", (event) => {
    const lines = event.buttons ? undefined : describe(event);
    tooltip.hidden = !lines;
    if (!lines) return;
    fill(tooltip, ...lines.map((line) => element("div", {}, line)));
    const { offsetWidth, offsetHeight } = tooltip;
    const fitsBelow = event.clientY + offsetHeight + 24 < innerHeight;
    tooltip.style.left = `${clamp(event.clientX + 12, 0, document.documentElement.clientWidth - offsetWidth - 4)}px`;
    tooltip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - offsetHeight - 10}px`;
  });
}
