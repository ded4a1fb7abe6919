// A sortable table whose rows can open to show the rows inside them.

import { address } from "./address.js";
import { figureColumns } from "./columns.js";
import { button, element, onKeys } from "./dom.js";
import { percent, whole } from "./format.js";
import { swatch } from "./selection.js";

/** @import { Column } from "./columns.js" */
/** @import { ShaderSelection } from "./selection.js" */

/**
 * @typedef {object} Row
 * @property {string} name
 * @property {Figures} figures
 * @property {string | false} [note] Some words beside the name, such as what is inside a label.
 * @property {string} [kind] Its kind in the ranking.
 * @property {number | null} [primitives]
 * @property {number | null} [fragments]
 * @property {string | null} [hash] The hash, if the row is a shader.
 * @property {string | null} [stage]
 * @property {number} [colour] The row's colour, if that is not its shader's.
 * @property {boolean} [probed]
 * @property {string} [size]
 * @property {number} [groups] The number of workgroups, by which sizes are sorted.
 * @property {Rows<Row>} [inner]
 * @property {boolean} [open]
 */

/** @typedef {{ list: Rows<Row>, row: Row }[]} RowPath A row, after those around it, each with the list that has it. */

/** A list shows `FIRST_ROWS` rows at first, and `MORE_ROWS` more at each request. */
const FIRST_ROWS = 12;
const MORE_ROWS = 200;
const BY_NAME = new Intl.Collator("en", { numeric: true });

export class CostTable {
  /** @type {Map<Rows<Row>, number>} How many rows of each list are shown. */
  shown = new Map();
  /** @type {Map<Row, HTMLElement>} */
  drawn = new Map();
  descending = true;

  /** @param {string} title @param {Rows<Row>} list @param {ShaderSelection} shaders */
  constructor(title, list, shaders) {
    this.list = list;
    this.shaders = shaders;
    this.longestNs = Math.max(1, ...list.rows.map((row) => row.figures.steady_ns ?? 0));
    this.figureColumns = figureColumns(this.paths().map((path) => path[path.length - 1].row));
    /** @type {Omit<Column, "text">[]} */
    this.columns = [
      { title, isText: true, key: (row) => row.name },
      ...this.figureColumns,
      { title: "Share", key: (row) => row.figures.steady_ns },
    ];
    this.sorted = this.columns.length - 1;
    this.headers = this.columns.map((column, index) =>
      element("th", { scope: "col" }, button(column.title, () => this.sortBy(index))));
    this.body = element("tbody");
    this.node = element("table", "costs", element("thead", {}, element("tr", {}, ...this.headers)), this.body);
    onKeys(this.body, { ArrowDown: () => this.moveFocus(1), ArrowUp: () => this.moveFocus(-1) });
    shaders.listeners.push(() => this.markSelected());
    this.render();
  }

  /** @param {number} column */
  sortBy(column) {
    this.descending = column === this.sorted ? !this.descending : !this.columns[column].isText;
    this.sorted = column;
    this.render();
    address.record({ at: "costs", sort: this.order });
  }

  /** The order as the address has it: a column's title, after a `-` if it descends. The usual order has none. */
  get order() {
    const isUsual = this.descending && this.sorted === this.columns.length - 1;
    return isUsual ? undefined : (this.descending ? "-" : "") + this.columns[this.sorted].title.toLowerCase();
  }

  set order(order) {
    const column = this.columns.findIndex(({ title }) => title.toLowerCase() === order?.replace(/^-/, ""));
    this.descending = column < 0 || !!order?.startsWith("-");
    this.sorted = column < 0 ? this.columns.length - 1 : column;
    this.render();
  }

  /** Lists every row, folded or not. @param {Rows<Row>} [list] @param {RowPath} [outer] @returns {RowPath[]} */
  paths(list = this.list, outer = []) {
    return list.rows.flatMap((row) => {
      const path = [...outer, { list, row }];
      return [path, ...(row.inner ? this.paths(row.inner, path) : [])];
    });
  }

  /** Unfolds the table as far as a row needs, and moves the focus to that row. @param {RowPath} path */
  showRow(path) {
    path.slice(0, -1).forEach(({ row }) => (row.open = true));
    for (const { list, row } of path) {
      this.shown.set(list, Math.max(this.shownOf(list), this.sortedRows(list).indexOf(row) + 1));
    }
    this.render();
    const found = this.drawn.get(path[path.length - 1].row);
    found?.setAttribute("tabindex", "-1");
    found?.focus({ preventScroll: true });
    found?.scrollIntoView({ block: "center" });
  }

  /** @param {Rows<Row>} list */
  shownOf(list) {
    return this.shown.get(list) ?? (list.rows.length > FIRST_ROWS + 3 ? FIRST_ROWS : list.rows.length);
  }

  /** @param {Rows<Row>} list */
  sortedRows(list) {
    return list.rows.toSorted((one, other) => this.compare(one, other));
  }

  /** @param {number} step */
  moveFocus(step) {
    const rows = [...this.body.rows].filter((row) => row.querySelector("button"));
    const current = rows.findIndex((row) => row.contains(document.activeElement));
    rows[current + step]?.querySelector("button")?.focus();
  }

  /** @param {number} [focused] The index of the row that had the focus, and gets it back once it is rebuilt. */
  render(focused = -1) {
    this.headers.forEach((header) => header.removeAttribute("aria-sort"));
    this.headers[this.sorted].setAttribute("aria-sort", this.descending ? "descending" : "ascending");
    this.body.replaceChildren();
    this.drawn.clear();
    this.addRows(this.list, 0);
    this.markSelected();
    this.body.rows[focused]?.querySelector("button")?.focus({ preventScroll: true });
  }

  markSelected() {
    for (const name of this.body.querySelectorAll("[data-hash]")) {
      name.setAttribute("aria-pressed", String(name.getAttribute("data-hash") === this.shaders.selected));
    }
  }

  /** Orders two rows. One that was not measured comes last in either direction. @param {Row} one @param {Row} other */
  compare(one, other) {
    const [left, right] = [one, other].map(this.columns[this.sorted].key);
    if (left == null || right == null) return Number(left == null) - Number(right == null);
    const order = typeof left === "string" ? BY_NAME.compare(left, String(right)) : left - Number(right);
    return this.descending ? -order : order;
  }

  /** @param {Rows<Row>} list @param {number} depth */
  addRows(list, depth) {
    const [rows, shown] = [this.sortedRows(list), this.shownOf(list)];
    for (const row of rows.slice(0, shown)) {
      this.drawn.set(row, this.body.appendChild(this.row(row, depth)));
      if (row.open && row.inner) this.addRows(row.inner, depth + 1);
    }
    const [hidden, position] = [rows.length - shown, this.body.rows.length];
    const more = () => {
      this.shown.set(list, shown + MORE_ROWS);
      this.render(position);
    };
    const rest = hidden > 0
      ? button(`Show ${hidden > MORE_ROWS ? `${MORE_ROWS} of ` : ""}${whole(hidden)} more`, more, { class: "link" })
      : list.omitted > 0 && `${whole(list.omitted)} cheaper ones are left out. shaderprof report --full lists them.`;
    const cell = element("td", { class: "rest", colspan: this.columns.length, style: `--depth: ${depth}` }, rest);
    if (rest) this.body.append(element("tr", {}, cell));
  }

  /** @param {Row} row @param {number} depth */
  row(row, depth) {
    const { steady_ns, share, estimated } = row.figures;
    const width = (100 * (steady_ns ?? 0)) / this.longestNs;
    const bar = element("span", { style: `width: ${width}%; background: var(--series-${this.colour(row)})` });
    return element("tr", { class: depth > 0 ? "inner" : undefined },
      element("th", { scope: "row", style: `--depth: ${depth}` }, this.name(row)),
      ...this.figureColumns.map((column) => element("td", {}, column.text(row))),
      element("td", {}, element("div", "share", percent(share, estimated), element("span", "bar", bar))));
  }

  /** @param {Row} row */
  colour({ colour, name, hash }) {
    return colour ?? this.shaders.colour(name, hash ? [hash] : []);
  }

  /** @param {Row} row */
  name(row) {
    const { hash, name } = row;
    const position = this.body.rows.length;
    const toggle = () => {
      row.open = !row.open;
      this.render(position);
    };
    const opener = row.inner?.rows.length
      ? button("", toggle, { class: "opener", "aria-expanded": String(!!row.open), "aria-label": `Rows of ${name}` })
      : element("span", "opener");
    const plain = [element("span", { class: "name", title: name }, name)];
    return element("div", "row-name", opener,
      !!(hash || row.kind) && swatch(this.colour(row)),
      ...(hash ? this.shaderName(row, hash) : plain),
      row.note && element("span", { class: "tag note", title: row.note }, row.note));
  }

  /** @param {Row} row @param {string} hash */
  shaderName({ name, stage, probed, figures }, hash) {
    const { shaders } = this;
    const analysis = shaders.analysisView(hash);
    const pick = () => shaders.pick(hash === shaders.selected ? undefined : hash, "costs");
    // A long name is cut short, so a hash that tells it from another stands apart, where it stays in view.
    const suffix = ` [${hash.slice(0, 8)}]`;
    const needsHash = name.endsWith(suffix);
    const attributes = { class: "name", "data-hash": hash, "aria-label": name, title: name };
    return [
      button(needsHash ? name.slice(0, -suffix.length) : name, pick, attributes),
      (needsHash || name === shaders.find(hash)?.name) &&
        element("span", needsHash ? "hash needed" : "hash", hash.slice(0, 8)),
      stage !== "compute" && stage && element("span", "tag", stage),
      probed && element("span", { class: "tag", title: "Its times include probes" }, "* probed"),
      analysis && address.link(analysis, element("span", { "aria-label": `Inside ${name}` }, "inside")),
      figures.steady_ns != null && element("span", "when-picked", shaders.slowestCallLink(hash)),
    ];
  }
}
