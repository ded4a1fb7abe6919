// Builds the tables of where the time goes: by shader, by label, by pass and by command.

import { address } from "./address.js";
import { element, switcher } from "./dom.js";
import { counted, extent } from "./format.js";
import { hasEstimates } from "./method.js";
import { CostTable } from "./table.js";

/** @import { ShaderSelection } from "./selection.js" */
/** @import { Search } from "./search.js" */
/** @import { Row, RowPath } from "./table.js" */

/** @template From @param {Rows<From>} list @param {(row: From) => Row} convert */
function converted({ rows, omitted }, convert) {
  return { rows: rows.map(convert), omitted };
}

/** @param {Shader} shader @param {number} colour @returns {Row} */
function shaderRow({ sizes, ...shader }, colour) {
  const product = (/** @type {number[] | null} */ groups) => groups?.reduce((all, count) => all * count, 1);
  const inner = converted(sizes, (figures) => {
    return { name: "", size: extent(figures.groups), groups: product(figures.groups), figures, colour };
  });
  const count = inner.rows.length + inner.omitted;
  if (count <= 1) return { ...shader, size: inner.rows[0]?.size, groups: inner.rows[0]?.groups };
  const groups = Math.max(...inner.rows.map((row) => row.groups ?? 0));
  return { ...shader, size: counted(count, "size"), groups, inner };
}

/** @param {Rows<Label>} labels @returns {Rows<Row>} */
function labelRows(labels) {
  /** @type {Row[]} */
  const outermost = [];
  const rows = labels.rows.map((label) => {
    const inner = converted(label.contents, (content) => ({ ...content, figures: content }));
    return { name: label.name, work: label.work, figures: label, inner };
  });
  labels.rows.forEach(({ parent }, index) => (parent == null ? outermost : rows[parent].inner.rows).push(rows[index]));
  // A single label around everything says nothing until it is opened, so it starts open.
  for (let level = outermost; level.length === 1; level = level[0].inner?.rows ?? []) level[0].open = true;
  return { rows: outermost, omitted: labels.omitted };
}

/** Gives the text by which a search finds a row, and where the row is. @param {string} table @param {RowPath} path */
function rowWords(table, path) {
  const { name, size, hash, stage, inner } = path[path.length - 1].row;
  const text = [name, !inner && size, hash, stage !== "compute" && stage].filter(Boolean).join(" · ");
  return { text, place: [table, ...path.slice(0, -1).map(({ row }) => row.name)].join(" › ") };
}

/** @param {Profile} profile @param {ShaderSelection} shaders @param {Search} search */
export function costsSection(profile, shaders, search) {
  const byShader = converted(profile.shaders, (shader) => shaderRow(shader, shaders.colour([shader.hash])));
  const passes = converted(profile.passes, (row) => ({ ...row, figures: row, colour: shaders.passColour(row.name) }));
  const commands = converted(profile.commands, (row) => ({ ...row, figures: row }));
  const views = [
    { name: "By shader", title: "Shader", list: byShader },
    { name: "By label", title: "Label", list: labelRows(profile.labels) },
    { name: "Passes", title: "Pass", list: passes },
    { name: "Copies and builds", title: "Command", list: commands },
  ].filter((view) => view.list.rows.length > 0);
  if (views.length === 0) return undefined;

  const tables = views.map(({ title, list }) => new CostTable(title, list, profile.gpu_ns, shaders));
  const keys = views.map(({ title }) => title.toLowerCase());
  const holder = element("div", "scrolls");
  const help = element("p", "help", "Select a shader to pick it out in the timeline. ",
    byShader.rows.some((row) => row.size) && "Sizes are in workgroups or rays. ",
    profile.draws > 0 && "Each stage of a draw shows the whole draw's time. ",
    hasEstimates(profile) && "~ marks an estimate: a share of a pass's time.");
  const show = (/** @type {number} */ index) => {
    holder.replaceChildren(tables[index].node);
    help.hidden = views[index].list !== byShader;
    choice.mark(index);
    address.record({ at: "costs", table: keys[index], sort: tables[index].order });
  };
  const choice = switcher("Table", views.map((view) => view.name), show);
  // If graphics was timed only by pass, the shaders have no times, so the table of passes is shown first.
  const costliest = (/** @type {string} */ title) =>
    views.find((view) => view.title === title)?.list.rows[0].figures.gpu_ns;
  const usual = costliest("Shader") == null && costliest("Pass") != null ? "pass" : keys[0];
  address.watch(["table", "sort"], () => {
    const index = keys.indexOf(keys.find((key) => key === address.get("table")) ?? usual);
    tables[index].order = address.get("sort");
    show(index);
  });
  search.sources.push(() => tables.flatMap((table, index) => table.paths().map((path) => ({
    ...rowWords(views[index].name, path),
    show: () => address.follow({ at: "costs", table: keys[index], sort: table.order }).then(() => table.showRow(path)),
  }))));
  return element("section", { id: "costs" },
    element("div", "heading", element("h2", {}, "Where the GPU time goes"), choice.node),
    holder,
    help);
}
