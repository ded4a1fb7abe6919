// The selected shader, and each shader's colour. The table and the timeline share them.

import { element } from "./dom.js";

/** The costliest shaders have a colour each. The next is that of all else. */
export const OWN_COLOURS = 8;

export class Shaders {
  /** @type {string | undefined} The hash of the selected one. */
  selected;
  /** @type {(() => void)[]} */
  listeners = [];

  /** @param {Profile} profile */
  constructor({ shaders, analyses }) {
    this.rows = shaders.rows;
    this.analyses = analyses;
    // The stages of a draw share its bar, which takes the fragment shader's colour.
    const hasBars = (/** @type {Shader} */ { figures, stage }) => figures.gpu_ns != null && stage !== "vertex";
    this.coloured = this.rows.filter(hasBars).slice(0, OWN_COLOURS);
  }

  /** Selecting it again selects none. @param {string | undefined} hash */
  toggle(hash) {
    this.selected = hash === this.selected ? undefined : hash;
    this.listeners.forEach((listener) => listener());
  }

  /** @param {string | undefined} hash */
  find(hash) {
    return this.rows.find((shader) => shader.hash === hash);
  }

  /** With its hash, if another has its name. @param {Shader} shader */
  title({ name, hash }) {
    return this.rows.some((other) => other.name === name && other.hash !== hash) ? `${name} ${hash.slice(0, 8)}` : name;
  }

  /** @param {string[]} hashes */
  colour(hashes) {
    const index = this.coloured.findIndex((shader) => hashes.includes(shader.hash));
    return index < 0 ? OWN_COLOURS : index;
  }

  /** @param {string[]} hashes */
  swatch(hashes) {
    return element("span", { class: "swatch", style: `background: var(--series-${this.colour(hashes)})` });
  }

  /** The address of its analysis, if it has one. @param {string} hash */
  link(hash) {
    const index = this.analyses.findIndex((analysis) => analysis.hash === hash);
    return index < 0 ? undefined : `#inside-${index}`;
  }
}
