// The types of the data that the Rust side embeds. Times are in nanoseconds, and shares run from 0 to 1.

/** The costliest rows of a list, and how many others were left out. */
interface Rows<Row> {
  rows: Row[];
  omitted: number;
}

interface Figures {
  calls: number;
  gpu_ns: number | null;
  /** Whether the times are estimates, made by sharing passes' times out among their draws. */
  estimated?: boolean;
  median_ns?: number | null;
  p95_ns?: number | null;
}

interface Shader {
  name: string;
  hash: string;
  stage: string;
  /** Whether the shader ran with probes in, which add to its times. */
  probed: boolean;
  figures: Figures;
  sizes: Rows<Figures & { groups: number[] | null }>;
}

interface Label extends Omit<Figures, "calls"> {
  name: string;
  /** The work inside the label in words, such as "40 passes, 2 dispatches". */
  work: string;
  /** The number of calls, or null if the work is of several kinds. */
  calls: number | null;
  parent: number | null;
  contents: Rows<Figures & { name: string; hash: string | null; stage: string | null }>;
}

interface Profile {
  version: string;
  trace: string;
  command: string | null;
  headline: string[];
  devices: string[];
  /** Whether any of the devices runs shaders on the CPU. */
  is_software: boolean;
  programs: string[];
  gpu_ns: number;
  dispatches: number;
  draws: number;
  trace_rays: number;
  frames: number;
  complete: boolean;
  untimed: number;
  notes: string[];
  shaders: Rows<Shader>;
  passes: Rows<Figures & { name: string }>;
  commands: Rows<Figures & { name: string }>;
  labels: Rows<Label>;
  analyses: Analysis[];
}

interface Replay {
  device: string;
  dispatch_id: number;
  groups: number[];
  warmups: number;
  runs: number;
  gpu_ns: { median: number; min: number; max: number } | null;
  verified: boolean | null;
  varies: boolean;
  difference: { binding: string; first_offset: number; bytes: number } | null;
  probe_slowdown: number | null;
  share_spread: number | null;
  probe_runs: number;
  statistics: { name: string; value: number }[];
}

/** What zones and regions have in common. */
interface Part {
  name: string;
  share: number | null;
  estimated_share?: number;
  own_share: number | null;
  too_short: boolean;
  count: number | null;
  active_lanes: number | null;
}

interface Zone extends Part {
  parent: number | null;
  mean_ns: number | null;
}

interface Region extends Part {
  id: number;
  kind: "function" | "loop" | "branch";
  place: string | null;
  estimated: boolean;
  iterations?: number;
  children: Region[];
}

/** One line of a listing. A line without code has only the first two members. */
type Line = [number: number, text: string, share?: number, count?: number, lanes?: number | null, parts?: LinePart[]];

/** An innermost region that ran a line, and the part of the line's share that it has. */
type LinePart = [region: number, share: number];

interface Listing {
  kind: "source" | "glsl" | "disassembly";
  file: string;
  /** The lines. A long listing has them as JSON that `unpacked` reads. */
  lines: Line[] | string;
}

interface Axis {
  cells: number;
  cells_per_dot: number;
  dots: number;
  pixels: number;
}

interface Heatmap {
  summary: {
    cell: "pixel" | "ray" | "workgroup";
    width: number;
    height: number;
    executions: number;
    ns_per_tick: number | null;
    touched: number;
    shortest_ticks: number;
    too_short: boolean;
    median_ticks: number | null;
    slowest_ticks: number | null;
    slowest_at: [number, number] | null;
    imbalance: number | null;
    p99_imbalance: number | null;
    hottest: { x: number; y: number; width: number; height: number; share: number; cell_share: number } | null;
    even: boolean;
  };
  x: Axis;
  y: Axis;
  wrapped: boolean;
  rounded: boolean;
  /** In ticks. `top` is the automatic one. */
  scale: { top: number; median: number; slowest: number; colours: number[][] } | null;
  /** The rectangles of the hottest area, each as its first column, first row, columns and rows of dots. */
  outlines: number[][];
  outline_colour: number[];
  untouched: number[];
  /** The dots' float32 ticks, for `fromPlanes`. An untouched dot has 0, and one past the end of a wrapped grid less. */
  dots: string;
}

interface Analysis {
  hash: string;
  name: string;
  stage: string;
  capture: string | null;
  notes: string[];
  replay: Replay | null;
  clock: { scope: string; ns_per_tick: number | null; step_ticks: number; read_ticks: number } | null;
  per_lane: boolean;
  invocations: number | null;
  zones: Zone[];
  regions: Region | null;
  slowest_loop: number | null;
  listings: Listing[];
  heatmap: Heatmap | null;
}

/** What a bar of the timeline shows. Many bars share one description. */
interface BarDescription {
  kind: string;
  name: string;
  hashes: string[];
  size: number[] | null;
}

/** The columns of a track's bars, each for `fromPlanes`. A bar's gap is its distance from the end of the one before. */
interface PackedBars {
  length: number;
  gaps: string;
  durations: string;
  counts: string;
  descriptions: string;
  /** Each bar's duration without that of its longest slice. */
  rests: string;
  /** How far each bar's number is from that of the one before: 0, 1, 2, 3 stand for 0, -1, 1, -2, and so on. */
  steps: string;
}

interface Timeline {
  descriptions: BarDescription[];
  /** The first track of a queue, a thread or a process's frames has a caption. */
  tracks: { caption: string | null; row: "frames" | "calls" | "labels" | "work" | "draws"; bars: PackedBars }[];
  /** The length of the buckets into which each kind of bar was merged, or 0 if none were. */
  buckets_ns: { work: number; labels: number; calls: number; frames: number };
  deeper_labels: boolean;
  /** How many queues and threads are not drawn. */
  omitted_tracks: number;
}
