// Builds the timeline's section.

import { button, element, fill, keyHelp, noteList } from "./dom.js";
import { counted, time } from "./format.js";
import { listenToKeys, listenToPointer } from "./timeline-input.js";
import { TimelineView } from "./timeline-view.js";
import { unpackTracks } from "./tracks.js";

/** @import { FrameColumns } from "./frame-graph.js" */
/** @import { ShaderSelection } from "./selection.js" */

/** @param {Timeline} timeline */
function timelineNotes({ buckets_ns, deeper_labels, omitted_tracks }) {
  const { work, labels, calls, frames } = buckets_ns;
  const merged = Object.entries({ "the GPU's work": work, labels, "the CPU's calls": calls, frames })
    .filter(([, bucket]) => bucket > 0)
    .map(([what, bucket]) => `${time(bucket)} for ${what}`);
  return [
    merged.length > 0 && "There are too many slices to keep each, so those of one name are merged into buckets: " +
      `${merged.join(", ")}. Their total times are exact, and each bar knows its longest. Perfetto shows every one.`,
    deeper_labels && "Only the outer labels are drawn. The table has the deeper ones.",
    omitted_tracks > 0 &&
      `Only Perfetto has all the slices of ${counted(omitted_tracks, "queue or thread", "queues and threads")}.`,
  ].filter((note) => note !== false);
}

/**
 * @param {Timeline} timeline
 * @param {Profile} profile
 * @param {ShaderSelection} shaders
 * @param {Promise<FrameColumns> | undefined} frames
 */
export function timelineSection(timeline, profile, shaders, frames) {
  if (timeline.tracks.length === 0) return undefined;
  const heading = element("div", "heading", element("h2", {}, "Timeline"));
  const section = element("section", { id: "timeline", "aria-busy": true }, heading);
  void Promise.all([unpackTracks(timeline), frames]).then(([tracks, frames]) => {
    const view = new TimelineView(tracks, timeline.descriptions, shaders, profile.command, frames);
    listenToKeys(view);
    listenToPointer(view);
    heading.append(view.range, element("div", "switcher",
      button("+", () => view.zoom(2), { "aria-label": "Zoom in" }),
      button("−", () => view.zoom(0.5), { "aria-label": "Zoom out" }),
      button("All", () => view.show(0, view.length))));
    const help = keyHelp(
      [["W S", "zoom"], ["A D", "pan"], ["0", "all"], ["← → ↑ ↓", "slices"], ["Enter", "pick out"],
        ["N P", "slowest calls"], ["Esc", "clear"]],
      "Drag to pan, Ctrl and the wheel to zoom. Where slices are too thin to see, height is how busy the track was.");
    const notes = noteList(timelineNotes(timeline));
    fill(section, heading, view.canvas, view.legend, view.status, view.capture, help, notes);
    section.removeAttribute("aria-busy");
  });
  return section;
}
