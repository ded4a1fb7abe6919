// Unpacks the timeline's tracks, and finds bars in them.

import { fromPlanes } from "./unpack.js";

/**
 * @typedef {object} Track One row of the timeline. Its bars are in order of time, and do not overlap.
 * @property {string | null} caption
 * @property {Timeline["tracks"][number]["row"]} row
 * @property {Float64Array} starts
 * @property {Float64Array} durations
 * @property {Uint32Array} counts
 * @property {Uint32Array} descriptions
 * @property {Float64Array} longest The duration of each bar's longest slice.
 * @property {Float64Array} numbers That slice's dispatch id or frame number.
 * @property {number} top Where the track starts, in pixels from the top of the timeline.
 * @property {number} height
 */

/** @typedef {{ track: Track, bar: number }} Place */
/** @typedef {(description: number) => boolean} BarFilter */

export const AXIS_PIXELS = 24;
export const CAPTION_PIXELS = 22;
const TRACK_PIXELS = { frames: 18, calls: 20, labels: 18, work: 64, draws: 32 };
const TRACK_GAP = 3;

/** @param {PackedBars} bars */
async function unpackBars(bars) {
  const wide = (/** @type {string} */ column) => fromPlanes(column, new Float64Array(bars.length));
  const narrow = (/** @type {string} */ column) => fromPlanes(column, new Uint32Array(bars.length));
  const [starts, durations, longest, numbers, counts, descriptions] = await Promise.all([
    wide(bars.gaps), wide(bars.durations), wide(bars.rests), wide(bars.steps),
    narrow(bars.counts), narrow(bars.descriptions),
  ]);
  for (let bar = 0, end = 0, number = 0; bar < bars.length; bar++) {
    starts[bar] += end;
    end = starts[bar] + durations[bar];
    longest[bar] = durations[bar] - longest[bar];
    number += numbers[bar] % 2 ? -(numbers[bar] + 1) / 2 : numbers[bar] / 2;
    numbers[bar] = number;
  }
  return { starts, durations, counts, descriptions, longest, numbers };
}

/** @param {Timeline} timeline @returns {Promise<Track[]>} */
export function unpackTracks({ tracks }) {
  let bottom = AXIS_PIXELS;
  return Promise.all(tracks.map(async ({ caption, row, bars }) => {
    const [top, height] = [bottom + (caption ? CAPTION_PIXELS : 0), TRACK_PIXELS[row]];
    bottom = top + height + TRACK_GAP;
    return { caption, row, top, height, ...(await unpackBars(bars)) };
  }));
}

/** @param {Track} track @param {number} bar */
export function endOf(track, bar) {
  return track.starts[bar] + track.durations[bar];
}

/**
 * Finds the first bar that ends at or after a time. Without one it gives the number of bars.
 * @param {Track} track
 * @param {number} at
 */
export function firstFrom(track, at) {
  let [low, high] = [0, track.starts.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (endOf(track, middle) < at) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * Finds the wanted bar that covers the most of a span of time.
 * @param {Track} track
 * @param {number} from
 * @param {number} to
 * @param {BarFilter} [isWanted]
 */
export function largestWithin(track, from, to, isWanted = () => true) {
  let [largest, most] = [-1, -1];
  for (let bar = firstFrom(track, from); track.starts[bar] <= to; bar++) {
    const covered = Math.min(to, endOf(track, bar)) - Math.max(from, track.starts[bar]);
    if (covered > most && isWanted(track.descriptions[bar])) [largest, most] = [bar, covered];
  }
  return largest < 0 ? undefined : largest;
}

/**
 * Lists the wanted bars that hold the longest slices, longest first.
 * @param {Track[]} tracks
 * @param {BarFilter} isWanted
 * @param {number} most
 */
export function longestBars(tracks, isWanted, most) {
  /** @type {Place[]} */
  const found = [];
  const duration = (/** @type {Place} */ { track, bar }) => track.longest[bar];
  for (const track of tracks) {
    for (let bar = 0; bar < track.longest.length; bar++) {
      const isLong = found.length < most || track.longest[bar] > duration(found[most - 1]);
      if (!isLong || !isWanted(track.descriptions[bar])) continue;
      found.splice(found.findLastIndex((place) => duration(place) >= track.longest[bar]) + 1, 0, { track, bar });
      found.length = Math.min(found.length, most);
    }
  }
  return found;
}
