// Makes pages with the binary, and opens them in Chromium. An error, a message or a request there fails the test.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @import { BrowserContextOptions, Locator, Page } from "playwright-core" */

/** What the `planted` example puts in every name. */
export const MARKUP = `</script><!--<img src=x onerror="alert('x')">&amp;`;

const built = resolve(process.env.SHADERPROF_BUILT ?? join(import.meta.dirname, "../../../target/debug"));
export const SHADERPROF = join(built, "shaderprof");
export const PLANTED = join(built, "examples/planted");

const candidates = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
  (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name)));
const executablePath = candidates.find((path) => existsSync(path));
assert(executablePath, "Chromium is not on PATH. Install it, for example with `sudo apt-get install chromium`.");

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
/** A busy machine must not fail a test, so only a page that hangs reaches this limit. */
const TIMEOUT_MS = 120_000;
export const scratch = mkdtempSync(join(tmpdir(), "shaderprof page é "));
after(async () => {
  await browser.close();
  rmSync(scratch, { recursive: true });
});

/** Runs it in the scratch folder. @param {string} program @param {string[]} args */
export function run(program, ...args) {
  return execFileSync(program, args, { cwd: scratch, encoding: "utf8", stdio: "pipe" });
}

/**
 * @param {string} file In the scratch folder, with any view after a `#`.
 * @param {(page: Page) => Promise<void>} check
 * @param {BrowserContextOptions} [options]
 */
export async function withPage(file, check, options) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  page.setDefaultTimeout(TIMEOUT_MS);
  const [name, view] = file.split("#");
  const address = pathToFileURL(join(scratch, name)).href;
  /** @type {string[]} */
  const problems = [];
  page.on("pageerror", (error) => problems.push(String(error)));
  page.on("console", (message) => ["error", "assert"].includes(message.type()) && problems.push(message.text()));
  page.on("request", (request) => {
    if (request.url().split("#")[0] !== address) problems.push(`a request for ${request.url()}`);
  });
  try {
    await page.goto(view ? `${address}#${view}` : address);
    assert.deepEqual(problems, []);
    await settled(page);
    await check(page);
    assert.deepEqual(problems, []);
  } finally {
    await page.close();
  }
}

/** Waits until all is unpacked, and the page has scrolled to its view. @param {Page} page */
export async function settled(page) {
  await page.locator("[aria-busy]").first().waitFor({ state: "detached" });
  await page.evaluate(() => new Promise(requestAnimationFrame).then(() => new Promise(requestAnimationFrame)));
}

/** Whether all of an element is in the window, with nothing over its middle. @param {Locator} target */
export function isInView(target) {
  return target.evaluate((node) => {
    const { left, right, top, bottom } = node.getBoundingClientRect();
    const onTop = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
    return left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight && node.contains(onTop);
  });
}

/** @param {Locator} target @param {string[]} keys */
export async function press(target, ...keys) {
  for (const key of keys) await target.press(key);
}

/** Its pixels, once what is due has been painted. @param {Locator} canvas */
export function pixels(canvas) {
  return canvas.evaluate(async (/** @type {HTMLCanvasElement} */ node) => {
    await new Promise(requestAnimationFrame);
    return node.toDataURL();
  });
}

/** The tooltip's lines at a place, given as parts of the target's size. @param {Locator} target */
export async function hoverLines(target, x = 0.5, y = 0.5) {
  const box = await target.boundingBox();
  assert(box);
  await target.hover({ position: { x: box.width * x, y: box.height * y } });
  return target.page().getByRole("tooltip").locator("div").allTextContents();
}

/** The listing's current line, which must be in view: share, count, lanes, number and text. @param {Locator} listing */
export async function currentLine(listing) {
  // The page may be scrolling, so both places are read at one moment.
  const isShown = await listing.evaluate((node) => {
    const [outer, inner] = [node.getBoundingClientRect(), node.querySelector(".current")?.getBoundingClientRect()];
    return inner && inner.top >= outer.top && inner.bottom <= outer.bottom;
  });
  assert(isShown);
  return listing.locator(".current > *").allTextContents();
}

/** The texts in one column of the table on show. @param {Page} page @param {string} title */
export async function cells(page, title) {
  const column = (await page.locator("#costs thead th").allTextContents()).indexOf(title);
  assert(column >= 0, `no column ${title}`);
  return page.locator(`#costs tbody tr > :nth-child(${column + 1})`).allTextContents();
}
