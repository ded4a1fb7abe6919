// Searches the tables and the listings. The browser's own find cannot, as most rows and lines are not elements.

import { element, fill, onKeys } from "./dom.js";
import { clamp, counted } from "./format.js";

/**
 * @typedef {object} Findable A row or a line.
 * @property {string} text
 * @property {string} place Says where it is.
 * @property {() => void} show
 */

/** The list of matches grows by this many at a time. */
const MATCHES_AT_A_TIME = 50;
/** A match is shown with this many of the characters before it, and five times as many after it. */
const CONTEXT_CHARACTERS = 24;

/** @param {string} text @param {string} query In lower case. */
function withMatchMarked(text, query) {
  const start = text.toLowerCase().indexOf(query);
  const [first, end] = [Math.max(0, start - CONTEXT_CHARACTERS), start + query.length];
  return element("span", "name", first > 0 && "…", text.slice(first, start),
    element("mark", {}, text.slice(start, end)), text.slice(end, end + 5 * CONTEXT_CHARACTERS));
}

export class Search {
  /** @type {(() => Findable[] | Promise<Findable[]>)[]} Each lists what one part of the page has. */
  sources = [];
  /** @type {Promise<Findable[]> | undefined} */
  findables;
  /** @type {Findable[]} */
  matches = [];
  query = "";
  current = 0;
  input = element("input", {
    type: "search",
    role: "combobox",
    placeholder: "Search  /",
    spellcheck: false,
    autocomplete: "off",
    "aria-label": "Search rows and lines",
    "aria-controls": "matches",
    "aria-expanded": false,
  });
  count = element("p", { class: "help", role: "status" });
  list = element("div", { id: "matches", role: "listbox", tabindex: -1, "aria-label": "Matches" });
  popup = element("div", { class: "found", hidden: true }, this.count, this.list);
  node = element("div", { class: "search", role: "search" }, this.input, this.popup);

  constructor() {
    const { input, list } = this;
    input.oninput = input.onfocus = () => this.find();
    input.onblur = () => this.setOpen(false);
    // A click on a match must not take the focus from the input, which would close the list under the pointer.
    this.popup.onmousedown = (event) => event.preventDefault();
    list.onscroll = () => {
      if (list.scrollTop + 2 * list.clientHeight > list.scrollHeight) this.listMore();
    };
    onKeys(input, {
      ArrowDown: () => this.moveTo(this.current + 1),
      ArrowUp: () => this.moveTo(this.current - 1),
      Enter: async () => {
        await this.find();
        this.matches[this.current]?.show();
      },
      Escape: () => input.blur(),
    });
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === input) return;
      event.preventDefault();
      input.focus();
      input.select();
    });
  }

  /** @param {boolean} isOpen */
  setOpen(isOpen) {
    this.popup.hidden = !isOpen;
    this.input.setAttribute("aria-expanded", String(isOpen));
  }

  async find() {
    this.findables ??= Promise.all(this.sources.map((source) => source())).then((lists) => lists.flat());
    const findables = await this.findables;
    const query = this.input.value.trim().toLowerCase();
    this.setOpen(query !== "" && document.activeElement === this.input);
    if (query === this.query) return;
    this.query = query;
    this.matches = query ? findables.filter(({ text }) => text.toLowerCase().includes(query)) : [];
    fill(this.count, this.matches.length > 0 ? counted(this.matches.length, "match") : "No row or line has that.");
    fill(this.list);
    this.moveTo(0);
  }

  listMore() {
    const first = this.list.childElementCount;
    this.matches.slice(first, first + MATCHES_AT_A_TIME).forEach(({ text, place, show }, offset) => {
      const option = element("div", { id: `match-${first + offset}`, role: "option" },
        withMatchMarked(text, this.query), element("span", "name detail", place));
      option.onclick = () => {
        this.moveTo(first + offset);
        show();
      };
      this.list.append(option);
    });
  }

  /** @param {number} index */
  moveTo(index) {
    this.list.children[this.current]?.removeAttribute("aria-selected");
    this.current = clamp(index, 0, this.matches.length - 1);
    if (this.current >= this.list.childElementCount) this.listMore();
    const option = this.list.children[this.current];
    this.input.setAttribute("aria-activedescendant", option?.id ?? "");
    option?.setAttribute("aria-selected", "true");
    option?.scrollIntoView({ block: "nearest" });
  }
}
