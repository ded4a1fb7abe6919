// Keeps the view in the address, after its `#`, so that reloading the page or pasting its address restores the view.
//
// Each part of the page has its own keys. The key `at` names the element in which the view last changed.

import { element } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @typedef {Record<string, string | number | undefined>} Changes A key whose value is undefined is removed. */

/** Browsers refuse to change the address much more often than this, and a drag would. */
const ADDRESS_WRITE_MS = 150;

/** @param {Changes} changes @param {URLSearchParams} [before] */
function withChanges(changes, before) {
  const values = new URLSearchParams(before);
  for (const [key, value] of Object.entries(changes)) {
    if (value === undefined) values.delete(key);
    else values.set(key, String(value));
  }
  return values;
}

class Address {
  values = new URLSearchParams(location.hash.slice(1));
  /** @type {{ keys: string[], restore: () => void }[]} */
  watchers = [];
  isRestoring = false;
  isWriteDue = false;
  isWritePaused = false;

  constructor() {
    addEventListener("popstate", () => {
      const before = this.values;
      this.values = new URLSearchParams(location.hash.slice(1));
      this.restore((key) => this.values.get(key) !== before.get(key));
      void this.reveal();
    });
  }

  /** @param {string} key */
  get(key) {
    return this.values.get(key) ?? undefined;
  }

  /** Gives the numbers in a value such as `12-34`. Any other value has none. @param {string} key */
  numbers(key) {
    const value = this.get(key) ?? "";
    return /^\d{1,16}(-\d{1,16})*$/.test(value) ? value.split("-").map(Number) : [];
  }

  /**
   * Runs `restore` now, and whenever a link or the browser changes one of the keys.
   * @param {string[]} keys
   * @param {() => void} restore
   */
  watch(keys, restore) {
    this.watchers.push({ keys, restore });
    this.withoutRecording(restore);
  }

  /** Notes a change that the reader has made to the view. @param {Changes} changes */
  record(changes) {
    if (this.isRestoring) return;
    this.values = withChanges(changes, this.values);
    this.isWriteDue = true;
    if (!this.isWritePaused) this.write();
  }

  /** Changes the view of other parts of the page too, without scrolling. @param {Changes} changes */
  apply(changes) {
    this.record(changes);
    this.restore((key) => key in changes);
  }

  /** Changes the view as a link does, so that the browser's Back undoes it. @param {Changes} changes */
  follow(changes) {
    this.write();
    this.values = withChanges(changes, this.values);
    history.pushState(null, "", `#${this.values}`);
    this.restore((key) => key in changes);
    return this.reveal(true);
  }

  /** @param {Changes} changes @param {Child[]} children */
  link(changes, ...children) {
    const made = element("a", { href: `#${withChanges(changes)}` }, ...children);
    made.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      void this.follow(changes);
    };
    return made;
  }

  /** Scrolls to the element `at`, once the page has its final shape. @param {boolean} [movesFocus] */
  async reveal(movesFocus) {
    while (document.querySelector("[aria-busy]")) await new Promise(requestAnimationFrame);
    const target = document.getElementById(this.get("at") ?? "");
    target?.scrollIntoView();
    if (!target || !movesFocus) return;
    target.tabIndex = -1;
    const control = target.querySelector("[data-main-control]");
    (control instanceof HTMLElement ? control : target).focus({ preventScroll: true });
  }

  write() {
    this.isWritePaused = this.isWriteDue;
    if (!this.isWriteDue) return;
    this.isWriteDue = false;
    history.replaceState(null, "", `#${this.values}`);
    setTimeout(() => this.write(), ADDRESS_WRITE_MS);
  }

  /** @param {(key: string) => boolean} hasChanged */
  restore(hasChanged) {
    for (const { keys, restore } of [...this.watchers]) {
      if (keys.some(hasChanged)) this.withoutRecording(restore);
    }
  }

  /** @param {() => void} action */
  withoutRecording(action) {
    const wasRestoring = this.isRestoring;
    this.isRestoring = true;
    try {
      action();
    } finally {
      this.isRestoring = wasRestoring;
    }
  }
}

export const address = new Address();
