// Shows source, GLSL or disassembly, coloured by cost. Only the lines near those in view exist as elements.

import { address } from "./address.js";
import { button, element, fill, keyHelp, onKeys, switcher } from "./dom.js";
import { clamp, counted, fileName, percent, whole } from "./format.js";
import { unpacked } from "./unpack.js";

const LINE_PIXELS = 20;
const DRAWN_LINES = 600;
const VIEW_LINES = 24;
const COSTLIEST_LINES = 6;
const OVERVIEW_MARKS = 160;
/** A line is marked as divergent if it has less than this fraction of the entry point's active lanes. */
const CONVERGED = 0.95;
/** Shares are raised to this power for colouring, so that lines of modest cost still show next to the hottest. */
const HEAT_POWER = 0.7;
const LONGEST_LINE = 2000;

/** @param {Listing} listing @returns {Promise<Line[]>} */
export function linesOf({ lines }) {
  return Array.isArray(lines) ? Promise.resolve(lines) : unpacked(lines).json();
}

/** @param {Listing} listing */
export function listingName({ kind, file }) {
  return { source: fileName(file), glsl: "GLSL", disassembly: "Disassembly" }[kind];
}

/**
 * Gives the view of a line, with no region selected.
 * @param {number} analysis The index of the shader's analysis.
 * @param {number} file The index of the listing.
 * @param {number} number
 */
export function lineView(analysis, file, number) {
  return { at: `lines-${analysis}`, [`region-${analysis}`]: undefined, [`line-${analysis}`]: `${file}-${number}` };
}

export class ListingView {
  /** @type {Line[][]} */
  files = [];
  file = 0;
  /** @type {Set<number> | undefined} The selected region and those inside it. */
  regions;
  firstDrawn = 0;
  /** The index of the line that was last jumped to. */
  current = -1;
  /** @type {number[]} The indices of the selected region's lines, or else of all with a cost, costliest first. */
  ranked = [];
  rows = element("div", "lines");
  overview = element("div", { class: "overview", "aria-hidden": true });
  costliest = element("div", "chips");

  /** @param {Listing[]} listings @param {number | null | undefined} entryLanes @param {number} analysis Its index. */
  constructor(listings, entryLanes, analysis) {
    this.addressKey = `line-${analysis}`;
    this.listings = listings;
    this.entryLanes = entryLanes;
    this.choice = switcher("Listing", listings.map(listingName), (file) => {
      this.open(file);
      this.choose(Math.max(0, this.current));
    });
    this.title = element("h4");
    const titles = ["Share", "Count", "Lanes", "Line", ""].map((title) => element("span", {}, title));
    this.scroller = element("div", { class: "listing", tabindex: 0, role: "region", "aria-label": "Listing" },
      element("div", "line titles", ...titles), this.rows);
    this.scroller.dataset.mainControl = "";
    this.scroller.style.maxHeight = `${(VIEW_LINES + 1) * LINE_PIXELS}px`;
    this.scroller.onscroll = () => this.drawNear(this.scroller.scrollTop / LINE_PIXELS);
    this.overview.onpointerdown = (event) =>
      this.choose(Math.floor((event.offsetY / this.overview.clientHeight) * this.lines.length));
    this.rows.onclick = ({ clientY }) => {
      this.markCurrent(Math.floor((clientY - this.rows.getBoundingClientRect().top) / LINE_PIXELS));
      this.record();
    };
    const step = (/** @type {number} */ by) => () =>
      this.choose(this.ranked[clamp(this.ranked.indexOf(this.current) + by, 0, this.ranked.length - 1)] ?? 0);
    onKeys(this.scroller, { n: step(1), p: step(-1) });
    const lanes = entryLanes ? `, against ${entryLanes.toFixed(1)} at the entry point; bold marks divergence` : "";
    this.node = element("div", { id: `lines-${analysis}`, "aria-busy": true },
      element("div", "heading", this.title, this.choice.node),
      this.costliest,
      element("div", "code", this.scroller, this.overview),
      keyHelp([["N P", "next and previous costliest line"]],
        "Share is an estimate: the region's time, divided among its lines by counts and instruction weights. " +
        "While a region is selected, it is the part that the line has within that region. Count is how often " +
        `invocations ran the line, from all callers. Lanes is the mean number active in a subgroup${lanes}.`));
    void this.load();
  }

  get lines() {
    return this.files[this.file] ?? [];
  }

  async load() {
    this.files = await Promise.all(this.listings.map(linesOf));
    address.watch([this.addressKey], () => this.restore());
    this.node.removeAttribute("aria-busy");
  }

  restore() {
    const [file, number] = address.numbers(this.addressKey);
    const index = this.files[file]?.findIndex((line) => line[0] === number) ?? -1;
    if (index < 0) return this.showRegions(this.regions);
    this.open(file);
    this.jumpTo(index);
  }

  record() {
    const line = this.lines[this.current];
    address.record({ at: this.node.id, [this.addressKey]: line && `${this.file}-${line[0]}` });
  }

  /** Gives a line's share of the shader, or the part of that within the selected region. @param {Line} line */
  shareOf([, , share = 0, , , parts = []]) {
    const { regions } = this;
    return regions ? parts.reduce((sum, [region, part]) => sum + (regions.has(region) ? part : 0), 0) : share;
  }

  /** @param {Line} line */
  isMarked(line) {
    return line[5]?.some(([region]) => this.regions?.has(region)) ?? false;
  }

  /**
   * Marks these regions' lines and goes to the costliest, in whichever file of the kind on show has it.
   * @param {Set<number> | undefined} regions
   */
  showRegions(regions) {
    this.regions = regions;
    const most = this.files.map((lines, file) => {
      const candidates = this.listings[file].kind === this.listings[this.file].kind ? lines : [];
      const marked = regions ? candidates.filter((line) => this.isMarked(line)) : candidates;
      return marked.reduce((top, line) => Math.max(top, this.shareOf(line)), -1);
    });
    const best = Math.max(...most);
    if (this.files.length > 0) this.open(most[this.file] === best ? this.file : most.indexOf(best));
  }

  /** @param {number} file */
  open(file) {
    this.file = file;
    const { lines } = this;
    this.choice.mark(file);
    const { kind, file: path } = this.listings[file];
    fill(this.title, kind === "disassembly" ? "SPIR-V disassembly" : path);
    this.hottest = lines.reduce((top, line) => Math.max(top, this.shareOf(line)), 0);
    const isCandidate = (/** @type {Line} */ line) => (this.regions ? this.isMarked(line) : this.shareOf(line) > 0);
    this.ranked = [...lines.keys()].filter((index) => isCandidate(lines[index]));
    // Among lines of equal cost the last comes first, which is the one that the headline names.
    this.ranked.sort((one, other) => this.shareOf(lines[other]) - this.shareOf(lines[one]) || other - one);
    const chip = (/** @type {number} */ index) =>
      button(`line ${lines[index][0]}, ${percent(this.shareOf(lines[index]), true)}`, () => this.choose(index));
    const which = this.regions ? `Costliest within the region, of ${counted(this.ranked.length, "line")}` : "Costliest";
    fill(this.costliest, this.ranked.length ? which : "No line of this listing ran there.",
      ...this.ranked.slice(0, COSTLIEST_LINES).filter((index) => this.shareOf(lines[index]) > 0).map(chip));
    const widest = lines.reduce((top, line) => Math.max(top, line[3] ?? 0), 10000);
    this.scroller.style.setProperty("--count", `${whole(widest).length + 2}ch`);
    this.rows.style.height = `${lines.length * LINE_PIXELS}px`;
    this.drawOverview();
    this.jumpTo(this.ranked[0] ?? -1);
  }

  /** Goes to a line at the reader's wish. @param {number} index */
  choose(index) {
    this.jumpTo(index);
    this.record();
  }

  /** Changes the current line without drawing anew, which would drop the reader's selection. @param {number} index */
  markCurrent(index) {
    this.rows.children[this.current - this.firstDrawn]?.classList.remove("current");
    this.rows.children[index - this.firstDrawn]?.classList.add("current");
    this.current = index;
  }

  /** @param {number} index */
  jumpTo(index) {
    this.current = index;
    this.draw(index);
    this.scroller.scrollTop = (index - VIEW_LINES / 2 + 2) * LINE_PIXELS;
  }

  /** @param {number} top The index of the first line in view. */
  drawNear(top) {
    const margin = Math.min(top - this.firstDrawn, this.firstDrawn + DRAWN_LINES - (top + VIEW_LINES));
    if (margin < DRAWN_LINES / 4 && this.firstFor(top) !== this.firstDrawn) this.draw(top);
  }

  /** @param {number} index */
  firstFor(index) {
    return clamp(Math.round(index - DRAWN_LINES / 2), 0, this.lines.length - DRAWN_LINES);
  }

  /** @param {number} around */
  draw(around) {
    const first = (this.firstDrawn = this.firstFor(around));
    this.rows.style.paddingTop = `${first * LINE_PIXELS}px`;
    const lines = this.lines.slice(first, first + DRAWN_LINES);
    fill(this.rows, ...lines.map((line, index) => this.row(line, first + index)));
  }

  /** @param {Line} line @param {number} index */
  row(line, index) {
    const [[number, text, , count, lanes], share] = [line, this.shareOf(line)];
    const active = lanes != null && this.entryLanes ? lanes / this.entryLanes : 1;
    const style = `--heat: ${this.hottest ? (share / this.hottest) ** HEAT_POWER : 0}`;
    const row = element("div", { class: "line", style },
      element("span", {}, share > 0 && percent(share, true)),
      element("span", {}, count !== undefined && whole(count)),
      element("span", active < CONVERGED ? { class: "divergent", title: `${percent(active)} of the lanes` } : {},
        lanes?.toFixed(1)),
      element("span", {}, String(number)),
      element("code", {}, text.length > LONGEST_LINE ? `${text.slice(0, LONGEST_LINE)}…` : text));
    row.classList.toggle("marked", this.isMarked(line));
    row.classList.toggle("current", index === this.current);
    row.classList.toggle("idle", count === 0);
    return row;
  }

  /** Draws the strip next to the listing that shows the cost of all of it at once. */
  drawOverview() {
    const { lines } = this;
    const marks = Array.from({ length: Math.min(OVERVIEW_MARKS, lines.length) }, () => ({ share: 0, marked: false }));
    lines.forEach((line, index) => {
      const mark = marks[Math.floor((index * marks.length) / lines.length)];
      mark.share += this.shareOf(line);
      mark.marked ||= this.isMarked(line);
    });
    const most = Math.max(...marks.map((mark) => mark.share)) || 1;
    this.overview.hidden = lines.length <= VIEW_LINES;
    fill(this.overview, ...marks.map(({ share, marked }) =>
      element("div", { class: marked ? "marked" : undefined, style: `--heat: ${Math.sqrt(share / most)}` })));
  }
}
