// Keeps the selected shader and each shader's colour, which the table and the timeline share.

import { address } from "./address.js";
import { element } from "./dom.js";

/**
 * The costliest shaders have one of these colours each, and passes have those that are left. All other work has the
 * colour after these.
 */
export const OWN_COLOURS = 8;

/** @param {number} colour */
export function swatch(colour) {
  return element("span", { class: "swatch", style: `background: var(--series-${colour})` });
}

export class ShaderSelection {
  /** @type {string | undefined} The hash of the selected shader. */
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
    address.watch(["pick"], () => this.pick(this.find(address.get("pick"))?.hash));
  }

  /** @param {string | undefined} hash @param {string} [at] The id of the section in which the reader picked it. */
  pick(hash, at) {
    this.selected = hash;
    address.record({ at, pick: hash });
    this.listeners.forEach((listener) => listener());
  }

  /** @param {string | undefined} hash */
  find(hash) {
    return this.rows.find((shader) => shader.hash === hash);
  }

  /** Gives a shader's name, and also its hash if another shader has that name. @param {Shader} shader */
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

  /** Gives the view of a shader's analysis, if it has one. @param {string} hash */
  analysisView(hash) {
    const index = this.analyses.findIndex((analysis) => analysis.hash === hash);
    return index < 0 ? undefined : { at: `inside-${index}` };
  }

  /** @param {string} hash */
  slowestCallLink(hash) {
    return address.link({ at: "timeline", pick: hash, slice: "slowest", zoom: undefined }, "slowest call");
  }
}
