// The data that the Rust side embeds. Times are in nanoseconds, and shares from 0 to 1.

/** The costliest of a list. */
interface Rows<Row> {
  rows: Row[];
  omitted: number;
}

interface Figures {
  calls: number;
  gpu_ns: number | null;
  /** The times are those of passes, shared out among their draws. */
  estimated?: boolean;
  median_ns?: number | null;
  p95_ns?: number | null;
}

interface Shader {
  name: string;
  hash: string;
  stage: string;
  /** It ran with probes, which are in its times. */
  probed: boolean;
  figures: Figures;
  sizes: Rows<Figures & { groups: number[] | null }>;
}

interface Label extends Omit<Figures, "calls"> {
  name: string;
  /** Such as "40 passes, 2 dispatches". */
  work: string;
  /** Null if the work is of several kinds. */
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

/** A line without code has only the first two. */
type Line = [number: number, text: string, share?: number, count?: number, lanes?: number | null, regions?: number[]];

interface Listing {
  kind: "source" | "glsl" | "disassembly";
  file: string;
  /** A long one is packed JSON. */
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
  scale: { top: number; clipped: boolean; colours: number[][] } | null;
  untouched: number[];
  /** The planes of float32 ticks: 0 is untouched, and less is past the end of a wrapped grid. */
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

/** What a bar of the timeline is of. */
interface Subject {
  kind: string;
  name: string;
  hashes: string[];
  size: number[] | null;
}

/** Columns, as planes. A gap is from the end of the bar before. */
interface PackedBars {
  length: number;
  gaps: string;
  durations: string;
  counts: string;
  subjects: string;
}

interface Timeline {
  subjects: Subject[];
  lanes: { queue: string; row: "labels" | "work" | "draws"; bars: PackedBars }[];
  /** 0 if nothing is merged. */
  bucket_ns: number;
  label_bucket_ns: number;
  deeper_labels: boolean;
  omitted_queues: number;
}
