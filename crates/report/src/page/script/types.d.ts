// The types of the data that the Rust side embeds. Times are in nanoseconds, and shares run from 0 to 1.

/** The costliest rows of a list, and how many others were left out. */
interface Rows<Row> {
  rows: Row[];
  omitted: number;
}

interface Figures {
  /** This is null for a label whose work is of several kinds. */
  calls: number | null;
  /** The time without `first_use_ns`, which is what first uses took beyond the usual. */
  steady_ns: number | null;
  share: number | null;
  first_use_ns: number | null;
  /** Whether the times are estimates, made by sharing passes' times out among their draws. */
  estimated: boolean;
  median_ns?: number | null;
  p95_ns?: number | null;
}

/** What all rows have. A shader's name has the start of its hash if another shader has that name too. */
interface Named {
  name: string;
  figures: Figures;
}

interface Ranked extends Named {
  kind: "compute" | "fragments" | "geometry" | "pass" | "rays" | "build" | "copy" | "submit";
  /** The shader that is blamed, or else for draws one of their stages. */
  hash: string | null;
  is_blamed: boolean;
  /** For a pass, whether its draws have rows of their own. */
  excludes_draws: boolean;
}

interface Pipeline extends Named {
  shaders: string[];
  primitives: number | null;
  fragments: number | null;
}

interface Shader extends Named {
  hash: string;
  stage: string;
  /** Whether the shader ran with probes in, which add to its times. */
  probed: boolean;
  sizes: Rows<{ groups: number[] | null; figures: Figures }>;
}

interface Label extends Named {
  /** The work inside the label in words, such as "40 passes, 2 dispatches". */
  work: string;
  parent: number | null;
  contents: Rows<Named & { hash: string | null; stage: string | null }>;
}

/** Some of a sentence of the headline, with the shader, region or line that it names. */
interface SentencePart {
  text: string;
  shader?: [hash: string, stage: string];
  is_ranked?: boolean;
  region?: number;
  line?: [file: string, number: number];
}

type Cause = "cpu" | "compile" | "gpu" | "transfer";

interface Hitch {
  frame: number;
  cause: Cause;
  explanation: string;
}

type FrameRow = [depth: number, name: string, detail: string, gpu_ns: number | null, estimated: boolean];

interface Frames {
  count: number;
  /** Whether frames end at presents. Otherwise each submit is a frame. */
  presented: boolean;
  median_ns: number;
  /** The number of the frame that is nearest to the median. */
  typical: number;
  /** The hitches, worst first. */
  hitches: Rows<Hitch>;
  /** How many frames the columns have, each for `fromPlanes`. Of very many, they keep the longest of each few. */
  length: number;
  numbers: string;
  starts: string;
  durations: string;
  parts: Record<Cause, string>;
  /** The contents of some of the frames, by number. */
  trees: Record<number, Rows<FrameRow> | undefined>;
}

interface Profile {
  version: string;
  trace: string;
  command: string | null;
  headline: SentencePart[][];
  overview: { topic: string; lines: string[] }[];
  devices: string[];
  /** Whether any of the devices runs shaders on the CPU. */
  is_software: boolean;
  programs: string[];
  gpu_ns: number;
  dispatches: number;
  draws: number;
  trace_rays: number;
  presents: number;
  frames: Frames | null;
  complete: boolean;
  untimed: number;
  notes: string[];
  /** What the trace shows of the program and the machine. These stand with the overview, and not with the notes. */
  findings: string[];
  ranking: Rows<Ranked>;
  pipelines: Rows<Pipeline>;
  shaders: Rows<Shader>;
  passes: Rows<Named & { attachments: string[] }>;
  commands: Rows<Named>;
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

/** The file of a listing, and the number of one of its lines. */
type ListedLine = [file: string, line: number];

interface Why {
  verdict: string | null;
  findings: { text: string; code: string | null; listed: ListedLine | null }[];
  about_gpus: string | null;
  facts: [label: string, text: string][];
  titles: string[];
  accesses: { cells: string[]; listed: ListedLine | null }[];
  method: string;
  not_covered: string[];
  bound: string | null;
  peak: { operations_per_s: number; bytes_per_s: number; cache_bytes_per_s: number } | null;
  /** The operations on floats or on integers, whichever are more. */
  operations: number;
  operations_per_s: number;
  is_integer: boolean;
  bytes: number;
}

/** What one compiler made of a shader. */
interface Compiled {
  source: string;
  figures: Record<"registers" | "scalar_registers" | "spills" | "scratch_bytes" | "shared_bytes" | "subgroups_per_simd"
    | "instructions", number | null>;
  occupancy: string;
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
  description?: string;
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
  why: Why | null;
  compiled: Compiled[];
  /** For a shader that was probed in the running program, its time with probes over its time without. */
  probe_slowdown: number | null;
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
  /** How many queues and threads have slices that are not drawn. */
  omitted_tracks: number;
}
