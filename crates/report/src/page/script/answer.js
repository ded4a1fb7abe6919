// Builds the top of the page: the headline with its links, and the overview.

import { address } from "./address.js";
import { element, factList, noteList } from "./dom.js";
import { counted, time } from "./format.js";
import { lineView } from "./listing.js";

/** @import { Fact } from "./dom.js" */

/** Gives the view of what a part of a sentence names. @param {SentencePart} part @param {Analysis[]} analyses */
function namedView({ shader, is_ranked, region, line }, analyses) {
  if (is_ranked) return { at: "costs", table: "work" };
  if (!shader) return undefined;
  const index = analyses.findIndex(({ hash, stage }) => hash === shader[0] && stage === shader[1]);
  if (index < 0) return { at: "costs", table: "shader", pick: shader[0] };
  if (line) return lineView(index, analyses[index].listings.findIndex(({ file }) => file === line[0]), line[1]);
  if (region === undefined) return { at: `inside-${index}` };
  return { at: `regions-${index}`, [`region-${index}`]: region, [`line-${index}`]: undefined };
}

/** @param {SentencePart[]} sentence @param {Profile} profile */
function withLinks(sentence, { analyses }) {
  return sentence.map((part) => {
    const view = namedView(part, analyses);
    return view ? address.link(view, part.text) : part.text;
  });
}

/** Makes a link of each frame that a line of the overview names. @param {string} line @param {Profile} profile */
function withFrameLinks(line, { frames }) {
  const link = (/** @type {string} */ text) =>
    address.link({ at: "frames", frame: text.split(" ")[1], zoom: "frame", slice: undefined }, text);
  return line.split(/(frame \d+)/).map((text, index) => (frames && index % 2 ? link(text) : text));
}

/** @param {Profile} profile @returns {(Fact | false)[]} */
function totals(profile) {
  /** @type {[number, string][]} */
  const counts = [
    [profile.dispatches, "dispatch"],
    [profile.draws, "draw"],
    [profile.trace_rays, "ray launch"],
    [profile.presents, "frame"],
  ];
  const work = counts.filter(([count]) => count > 0).map(([count, one]) => counted(count, one));
  const shaders = counted(profile.shaders.rows.length + profile.shaders.omitted, "shader");
  return [
    ["GPU time", time(profile.gpu_ns), profile.untimed > 0 && `${counted(profile.untimed, "execution")} not timed`],
    work.length > 0 && ["Work", work.join(", "), `with ${shaders}`],
    profile.devices.length > 0 &&
      ["Device", profile.devices.join(" and "), profile.is_software && "a software driver, on the CPU"],
    !profile.complete &&
      ["Trace", element("span", "doubt", "Incomplete"), "its last work may be missing; the notes say why"],
  ];
}

/** @param {Profile} profile */
export function answerSection(profile) {
  const [first, ...rest] = profile.headline.map((sentence) => withLinks(sentence, profile));
  const line = (/** @type {string} */ text) => element("div", {}, ...withFrameLinks(text, profile));
  /** @type {Fact[]} */
  const overview = profile.overview.map(({ topic, lines }) => [topic, element("div", {}, ...lines.map(line))]);
  return element("section", { id: "answer" },
    profile.command && element("p", "command", element("code", {}, profile.command)),
    element("h1", {}, ...first),
    ...rest.map((sentence) => element("p", "lead", ...sentence)),
    element("div", { id: "overview" },
      factList(totals(profile), "facts totals"),
      overview.length > 0 && factList(overview, "topics"),
      noteList(profile.findings)));
}
