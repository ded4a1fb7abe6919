// The selected shader, and each shader's colour. The table and the timeline share them.

import { element } from "./dom.js";

/** The costliest shaders have a colour each, and passes have those that are left. The next is that of all else. */
export const OWN_COLOURS = 8;

/** @param {number} colour */
export function swatch(colour) {
  return element("span", { class: "swatch", style: `background: var(--series-${colour})` });
}

export class Shaders {
  /** @type {string | undefined} The hash of the selected one. */
  selected;
  /** @type {(() => void)[]} */
  listeners = [];

  /** @param {Profile} profile */
  constructor({ shaders, passes, analyses }) {
    this.rows = shaders.rows;
    this.analyses = analyses;
    // The stages of a draw share its bar, which takes the fragment shader's colour.
    const hasBars = (/** @type {Shader} */ { figures, stage }) => figures.gpu_ns != null && stage !== "vertex";
    this.coloured = this.rows.filter(hasBars).slice(0, OWN_COLOURS);
    this.colouredPasses = passes.rows.slice(0, OWN_COLOURS - this.coloured.length).map((pass) => pass.name);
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

  /** @param {string} name */
  passColour(name) {
    const index = this.colouredPasses.indexOf(name);
    return index < 0 ? OWN_COLOURS : this.coloured.length + index;
  }

  /** The address of its analysis, if it has one. @param {string} hash */
  link(hash) {
    const index = this.analyses.findIndex((analysis) => analysis.hash === hash);
    return index < 0 ? undefined : `#inside-${index}`;
  }
}
