// Keeps the selected shader and each shader's colour, which the table and the timeline share.

import { address } from "./address.js";
import { element } from "./dom.js";

/** The first rows of the ranking have one of these colours each. All other work has the colour after these. */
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
  constructor({ shaders, ranking, analyses }) {
    this.byHash = new Map(shaders.rows.toReversed().map((shader) => [shader.hash, shader]));
    this.ranking = ranking.rows;
    this.analyses = analyses;
    /** @type {Ranked[]} */
    this.coloured = [];
    for (const row of ranking.rows) {
      const hasColour = this.colour(row.name, row.hash ? [row.hash] : []) < OWN_COLOURS;
      if (!hasColour && this.coloured.length < OWN_COLOURS) this.coloured.push(row);
    }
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
    return this.byHash.get(hash ?? "");
  }

  /** Gives the colour of work with these shaders, or else this name. @param {string} name @param {string[]} hashes */
  colour(name, hashes) {
    const index = this.coloured.findIndex((row) =>
      (row.hash ? hashes.includes(row.hash) : hashes.length === 0 && row.name === name));
    return index < 0 ? OWN_COLOURS : index;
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
