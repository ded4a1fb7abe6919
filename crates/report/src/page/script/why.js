// Shows why a shader takes its time: what bounds it, the findings, and the pattern of each access.

import { address } from "./address.js";
import { element, factList, noteList } from "./dom.js";
import { lineView } from "./listing.js";

/**
 * @param {Analysis} analysis
 * @param {Why} why
 * @param {number} index The index of the analysis.
 */
export function whyView({ listings }, why, index) {
  const linked = (/** @type {ListedLine | null} */ listed, /** @type {Node | string} */ content) => {
    if (!listed) return content;
    return address.link(lineView(index, listings.findIndex(({ file }) => file === listed[0]), listed[1]), content);
  };
  const finding = (/** @type {Why["findings"][0]} */ { text, code, listed }) =>
    element("li", {}, text, code && element("div", "quoted", linked(listed, element("code", {}, code))));
  const row = (/** @type {Why["accesses"][0]} */ { cells: [what, place, ...figures], listed }) =>
    element("tr", {}, element("th", { scope: "row" }, what), element("td", {}, linked(listed, place)),
      ...figures.map((figure) => element("td", {}, figure)));
  const titles = element("tr", {}, ...why.titles.map((title) => element("th", { scope: "col" }, title)));
  return element("div", { id: `why-${index}`, class: "why" },
    element("div", "heading", element("h4", {}, "Why, and what to try")),
    why.verdict && element("p", {}, why.verdict),
    why.findings.length > 0
      ? element("ol", "findings", ...why.findings.map(finding))
      : element("p", {}, "There is no finding."),
    why.about_gpus && element("p", "method", why.about_gpus),
    factList(why.facts.map(([label, text]) => [label[0].toUpperCase() + label.slice(1), text]), "topics"),
    why.accesses.length > 0 && element("div", "tree accesses",
      element("table", { "aria-label": "Accesses" }, element("thead", {}, titles),
        element("tbody", {}, ...why.accesses.map(row)))),
    why.accesses.length > 0 && element("p", "method", why.method),
    noteList(why.not_covered));
}
