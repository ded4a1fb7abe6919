// The scale and the outline of a heatmap, on the planted map whose right half takes 800 ns and whose left 200 ns.

import assert from "node:assert/strict";
import { before, test } from "node:test";
import { PLANTED, press, run, withPage } from "./support.js";

/** @import { Page } from "playwright-core" */

const PAGE = "heatmap.html";
const CLIPPED = "Values above the top are clipped.";

before(() => run(PLANTED, "heatmap.pftrace", "10", "10", PAGE));

/** The lightness of the map's left and right half, from 0 to 255. @param {Page} page */
function halves(page) {
  const map = page.locator(".map canvas");
  return map.evaluate((/** @type {HTMLCanvasElement} */ canvas) => [0.25, 0.75].map((across) => {
    const [red, green, blue] = canvas.getContext("2d")?.getImageData(canvas.width * across, 10, 1, 1).data ?? [];
    return 0.3 * red + 0.6 * green + 0.1 * blue;
  }));
}

test("the hottest area is outlined", () => withPage(PAGE, async (page) => {
  const map = await page.locator(".map canvas").boundingBox();
  const outline = await page.locator(".map .outlined").boundingBox();
  assert(map && outline);
  const errors = [outline.x - map.x - map.width / 2, outline.width - map.width / 2, outline.height - map.height];
  assert(errors.every((pixels) => Math.abs(pixels) < 1), `${errors}`);
  assert.match(await page.locator(".heatmap .legend").innerText(), /hottest area/);
}));

test("the slider and its buttons change the scale, and the legend follows", () => withPage(PAGE, async (page) => {
  const legend = () => page.locator(".heatmap .legend").innerText();
  const automatic = page.getByRole("button", { name: "Automatic" });
  const [firstLegend, [left, right]] = [await legend(), await halves(page)];
  assert(right > left + 80 && !firstLegend.includes(CLIPPED));
  assert.equal(await automatic.getAttribute("aria-pressed"), "true");

  await press(page.getByRole("slider", { name: "Top of the scale" }), "Home");
  assert((await halves(page))[0] > left + 80);
  assert.match(await legend(), /250 ns or more/);
  assert((await legend()).includes(CLIPPED));
  assert.equal(await automatic.getAttribute("aria-pressed"), "false");

  await page.locator(".scale-top").getByRole("button", { name: "Slowest" }).click();
  assert.match(await legend(), /800 ns/);
  assert((await halves(page))[1] > right && !(await legend()).includes(CLIPPED));

  await automatic.click();
  assert.deepEqual([await legend(), await halves(page)], [firstLegend, [left, right]]);
}));
