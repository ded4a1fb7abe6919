// The columns of figures that a table can have. A table shows those for which some of its rows have a value.

import { time, whole } from "./format.js";

/** @import { Row } from "./table.js" */

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {boolean} [isText]
 * @property {(row: Row) => string | number | null | undefined} key What the column sorts by. Null was not measured.
 * @property {(row: Row) => string} text
 */

/** @param {string} title @param {(row: Row) => number | null | undefined} key @returns {Column} */
function countColumn(title, key) {
  const text = (/** @type {Row} */ row) => {
    const count = key(row);
    return count === undefined ? "" : count === null ? "–" : whole(count);
  };
  return { title, key, text };
}

/** @param {string} title @param {(figures: Figures) => number | null | undefined} value @returns {Column} */
function timeColumn(title, value) {
  const text = (/** @type {Row} */ { figures }) =>
    (value(figures) === undefined ? "" : (figures.estimated ? "~" : "") + time(value(figures)));
  return { title, key: (row) => value(row.figures), text };
}

/** @type {Column[]} */
const FIGURE_COLUMNS = [
  { title: "Kind", isText: true, key: (row) => row.kind, text: (row) => row.kind ?? "" },
  { title: "Size", key: (row) => (row.size ? row.groups ?? null : undefined), text: (row) => row.size ?? "" },
  countColumn("Calls", (row) => row.figures.calls ?? undefined),
  countColumn("Primitives", (row) => row.primitives),
  countColumn("Fragments", (row) => row.fragments),
  timeColumn("Median", (figures) => figures.median_ns),
  timeColumn("p95", (figures) => figures.p95_ns),
  timeColumn("First use", (figures) => figures.first_use_ns || undefined),
  timeColumn("Time", (figures) => figures.steady_ns),
];

/** @param {Row[]} rows All of a table's rows, folded or not. */
export function figureColumns(rows) {
  return FIGURE_COLUMNS.filter(({ key }) => rows.some((row) => key(row) !== undefined));
}
