// The page that `profile` makes of the demo.

import assert from "node:assert/strict";
import { test } from "node:test";
import { SHADERPROF, currentLine, hoverLines, press, run, settled, withPage } from "./support.js";

run(SHADERPROF, "profile", "-o", "demo", "--", SHADERPROF, "demo");
const PAGE = "demo/index.html";

/** @param {import("playwright-core").Page} page */
function mandelbrot(page) {
  return page.locator(".analysis", { has: page.getByRole("heading", { name: "mandelbrot.comp", level: 3 }) });
}

test("it gives the answer, the device, the method and the way to Perfetto", () => withPage(PAGE, async (page) => {
  assert.match(await page.locator("#answer").innerText(), /mandelbrot\.comp/);
  assert.match(await page.locator("#method").innerText(),
    /Device\s+\S.*Method.*timestamps.*Confidence.*bit for bit.*ui\.perfetto\.dev.*\.pftrace/s);
  assert.match(await mandelbrot(page).locator(".facts").first().innerText(),
    /Replayed time.*Outputs\s+Verified.*Probe slowdown\s+[\d.]+×.*Shader clock/s);
}));

test("the listing opens at the loop, and a region shows its lines", () => withPage(PAGE, async (page) => {
  const [listing, flame] = [".listing", ".flame"].map((part) => mandelbrot(page).locator(part).last());
  assert.match((await currentLine(listing))[4], /while \(steps|z = vec2\(z\.x/);
  assert(await listing.locator(".divergent").count() > 0);
  const marked = () => listing.locator(".marked code").allTextContents().then(String);
  assert.equal(await marked(), "");

  await flame.locator(".loop").click();
  assert.match(await marked(), /steps\+\+/);
  assert.doesNotMatch(await marked(), /float zoom/);
  await press(flame, "ArrowUp");
  assert.match(await marked(), /float zoom/);
  await press(flame, "ArrowDown");
  assert.match(await flame.locator("+ .status").innerText(), /loop at mandelbrot\.comp:\d+.*iterations.*lanes active/);
  await press(flame, "Escape");
  assert.equal(await marked(), "");
}));

test("the command under a slice captures that dispatch", () => withPage(PAGE, async (page) => {
  await page.locator("#costs").getByRole("button", { name: "blur.comp", exact: true }).click();
  await press(page.locator("#timeline canvas"), "ArrowRight", "ArrowRight");
  const command = await page.locator("#timeline .capture code").innerText();
  run("sh", "-c", command.replace(/^shaderprof/, `"${SHADERPROF}"`));
  const [, id, file] = command.match(/-d (\d+) -o (\S+)/) ?? [];
  const { shader, dispatch_id } = JSON.parse(run(SHADERPROF, "replay", file, "-n", "1", "--json"));
  assert.deepEqual([shader.name, dispatch_id], ["blur.comp", Number(id)]);
}));

test("the heatmap reads the slowest workgroup by keyboard, and any on hover", () => withPage(PAGE, async (page) => {
  const map = mandelbrot(page).getByLabel("Heatmap");
  const slowest = await mandelbrot(page).locator("dt:text-is('Slowest') ~ dd").allTextContents();
  const status = mandelbrot(page).locator(".heatmap + .status");
  await map.focus();
  assert.deepEqual((await status.innerText()).split(" · ").slice(0, 2), [slowest[0], slowest[1].replace("at ", "")]);
  assert.equal((await hoverLines(map, 0.002, 0.002))[1], "x 0, y 0");
}));

test("Tab reaches everything, and shows where it is", () => withPage(PAGE, async (page) => {
  const reached = new Set();
  for (let presses = 0; !reached.has("ui.perfetto.dev"); presses++) {
    assert(presses < 300);
    await page.keyboard.press("Tab");
    const [name, outline] = await page.locator(":focus").evaluate((node) =>
      [node.getAttribute("aria-label") ?? node.textContent, getComputedStyle(node).outlineStyle]);
    assert.equal(outline, "solid", `${name}`);
    reached.add(name);
  }
  for (const name of ["Time", "blur.comp", "Timeline", "Zoom in", "Flame graph of regions", "Listing", "Heatmap"]) {
    assert(reached.has(name), name);
  }
}));

test("the roofline has each shader, and a finding leads to its line", () => withPage(PAGE, async (page) => {
  const roofline = page.locator("#roofline");
  const plot = await roofline.locator("svg").boundingBox();
  const circles = await Promise.all((await roofline.locator("circle").all()).map((circle) => circle.boundingBox()));
  assert(plot && circles.length === 3);
  assert(circles.every((box) => box && box.x > plot.x && box.y > plot.y && box.y < plot.y + plot.height));
  // The Mandelbrot set takes the most arithmetic for each byte.
  assert(circles.slice(1).every((box) => box && circles[0] && box.x < circles[0].x));
  assert.match(await roofline.innerText(), /mandelbrot\.comp: [\d.]+ .?FLOP\/s at [\d.]+ a byte, bound by/);

  const why = page.locator(".why", { hasText: "blur.comp:" });
  assert.match(await why.innerText(), /It is bound by.*Bytes.*distinct.*load from.*NVIDIA/s);
  const quoted = why.locator(".findings a").first();
  const code = await quoted.innerText();
  await quoted.click();
  await settled(page);
  const listing = page.locator(".analysis", { has: why }).locator(".listing").last();
  assert.equal((await currentLine(listing))[4].trim(), code);
}));
