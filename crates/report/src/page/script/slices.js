// Says in words what a bar of the timeline is.

import { element } from "./dom.js";
import { counted, extent, time, whole } from "./format.js";

/** @import { Place } from "./tracks.js" */

/** @param {BarDescription} description */
function isDispatch({ kind }) {
  return kind.endsWith("dispatch");
}

/** @param {Place} place @param {BarDescription} description */
export function barName({ track, bar }, { kind, name }) {
  if (track.row !== "frames") return name;
  const frames = track.counts[bar] > 1 ? counted(track.counts[bar], "frame") : `frame ${track.numbers[bar]}`;
  return kind === "hitch" ? `${frames}, hitch: ${name}` : frames;
}

/** @param {Place} place @param {BarDescription} description */
export function describeBar(place, description) {
  const [{ track, bar }, { kind, size }] = [place, description];
  const [count, number, duration] = [track.counts[bar], track.numbers[bar], time(track.durations[bar])];
  const isFrame = track.row === "frames";
  const one = isFrame ? `frame ${number}` : isDispatch(description) ? `${kind} ${number}` : kind;
  const at = `${(track.starts[bar] / 1e6).toFixed(3)} ms`;
  const longest = `the longest${one === kind ? "" : `, ${one},`} took ${time(track.longest[bar])}`;
  return [
    barName(place, description),
    !isFrame && `${count > 1 ? kind : one}${size ? `, size ${extent(size)}` : ""}`,
    ...(count > 1 ? [`${whole(count)} merged: ${duration} in all, near ${at}`, longest] : [`${duration}, from ${at}`]),
  ].filter((line) => line !== false);
}

/**
 * Gives the command that captures a bar's dispatch, or the longest of its dispatches.
 * @param {Place} place
 * @param {BarDescription} description
 * @param {string | null} program The program's command line.
 */
export function captureHint({ track, bar }, description, program) {
  const id = track.numbers[bar];
  const which = track.counts[bar] > 1 ? "the longest" : "it";
  return isDispatch(description) && element("span", {}, `To capture ${which}, if no earlier process has its id: `,
    element("code", "typed", `shaderprof capture -d ${id} -o dispatch-${id}.spcap -- ${program ?? "APP..."}`));
}
