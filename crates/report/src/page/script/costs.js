// Builds the tables of where the time goes: the ranking of all work, and one for each way to divide it.

import { address } from "./address.js";
import { element, fill, switcher } from "./dom.js";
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
  const inner = converted(sizes, ({ groups, figures }) => {
    return { name: "", size: extent(groups), groups: product(groups), figures, colour };
  });
  const count = inner.rows.length + inner.omitted;
  if (count <= 1) return { ...shader, size: inner.rows[0]?.size, groups: inner.rows[0]?.groups };
  const groups = Math.max(...inner.rows.map((row) => row.groups ?? 0));
  return { ...shader, size: counted(count, "size"), groups, inner };
}

/** @param {Ranked} row @param {ShaderSelection} shaders @returns {Row} */
function rankedRow({ name, kind, hash, is_blamed, excludes_draws, figures }, shaders) {
  const note = excludes_draws ? "outside its draws" : hash != null && !is_blamed && "draws, no stage blamed";
  return { name, kind, hash, note, figures, probed: shaders.find(hash ?? undefined)?.probed };
}

/** @param {Pipeline} pipeline @param {ShaderSelection} shaders @returns {Row} */
function pipelineRow({ shaders: hashes, ...pipeline }, shaders) {
  const stages = hashes.flatMap((hash) => shaders.find(hash) ?? []);
  const rows = stages.map(({ name, hash, stage }) => ({ name, hash, stage, figures: pipeline.figures }));
  return { ...pipeline, colour: shaders.colour("", hashes), inner: { rows, omitted: 0 } };
}

/** @param {Profile["passes"]["rows"][number]} pass @returns {Row} */
function passRow({ name, attachments, figures }) {
  const target = attachments.join(" + ");
  return { name, figures, note: !name.includes(target) && `to ${target}` };
}

/** @param {Rows<Label>} labels @returns {Rows<Row>} */
function labelRows(labels) {
  /** @type {Row[]} */
  const outermost = [];
  const rows = labels.rows.map(({ name, work, figures, contents }) =>
    ({ name, note: work, figures, inner: converted(contents, (content) => content) }));
  labels.rows.forEach(({ parent }, index) => (parent == null ? outermost : rows[parent].inner.rows).push(rows[index]));
  // A single label around everything says nothing until it is opened, so it starts open.
  for (let level = outermost; level.length === 1; level = level[0].inner?.rows ?? []) level[0].open = true;
  return { rows: outermost, omitted: labels.omitted };
}

/** @param {CostTable} table @param {Profile} profile */
function tableHelp({ columns }, profile) {
  const has = (/** @type {string} */ title) => columns.some((column) => column.title === title);
  return [
    has("Work") && "All the GPU's time is in these rows, once.",
    (has("Work") || has("Shader")) && "Select a shader to pick it out in the timeline.",
    has("Size") && "Sizes are in workgroups or rays.",
    (has("Shader") || has("Pipeline")) && profile.draws > 0 && "Each stage of a draw shows the whole draw's time.",
    has("Primitives") && "The device counted the primitives and fragments, here over all draws.",
    has("First use") && "First use is what first calls took beyond the usual; Time and Share leave it out.",
    hasEstimates(profile) && "~ marks an estimate: a share of a pass's time.",
  ].filter(Boolean).join(" ");
}

/** Gives the text by which a search finds a row, and where the row is. @param {string} table @param {RowPath} path */
function rowWords(table, path) {
  const { name, size, hash, stage, inner, note } = path[path.length - 1].row;
  const text = [name, !inner && size, hash, stage !== "compute" && stage, note].filter(Boolean).join(" · ");
  return { text, place: [table, ...path.slice(0, -1).map(({ row }) => row.name)].join(" › ") };
}

/** @param {Profile} profile @param {ShaderSelection} shaders @param {Search} search */
export function costsSection(profile, shaders, search) {
  const byShader = converted(profile.shaders, (shader) => shaderRow(shader, shaders.colour("", [shader.hash])));
  const views = [
    { name: "Ranking", title: "Work", list: converted(profile.ranking, (row) => rankedRow(row, shaders)) },
    { name: "By shader", title: "Shader", list: byShader },
    { name: "Pipelines", title: "Pipeline", list: converted(profile.pipelines, (row) => pipelineRow(row, shaders)) },
    { name: "By label", title: "Label", list: labelRows(profile.labels) },
    { name: "Passes", title: "Pass", list: converted(profile.passes, passRow) },
    { name: "Copies and builds", title: "Command", list: converted(profile.commands, (row) => row) },
  ].filter((view) => view.list.rows.length > 0);
  if (views.length === 0) return undefined;

  const tables = views.map(({ title, list }) => new CostTable(title, list, shaders));
  const keys = views.map(({ title }) => title.toLowerCase());
  const [holder, help] = [element("div", "scrolls"), element("p", "help")];
  const show = (/** @type {number} */ index) => {
    holder.replaceChildren(tables[index].node);
    fill(help, tableHelp(tables[index], profile));
    choice.mark(index);
    address.record({ at: "costs", table: keys[index], sort: tables[index].order });
  };
  const choice = switcher("Table", views.map((view) => view.name), show);
  address.watch(["table", "sort"], () => {
    const index = Math.max(0, keys.indexOf(address.get("table") ?? ""));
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
