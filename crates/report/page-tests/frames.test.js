// The frame graph of 40 planted frames. Frame 20 starts with 20 ms of idleness, and frame 30 with 10 ms of compiling.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { MARKUP, PLANTED, SHADERPROF, hoverLines, isInView, pixels, press, run, settled, withPage } from "./support.js";

run(PLANTED, "planted.pftrace", "400", "10", "planted.html");
run(PLANTED, "long.pftrace", "3000", "1", "long.html");

/** @param {import("playwright-core").Page} page */
function partsOf(page) {
  const [graph, status, tree] = ["canvas", ".status", ".tree"].map((part) => page.locator(`#frames ${part}`));
  return { graph, status, tree, range: page.locator("#timeline .range") };
}

test("a click leads to a frame's time, cause, contents and timeline", () => withPage("planted.html", async (page) => {
  const { graph, status, tree, range } = partsOf(page);
  assert.match((await hoverLines(graph, 30.5 / 40))[0], /^Frame 30 .* a hitch: compile, 10.0 ms more than usual/);
  const [before, { width }] = [await pixels(graph), (await graph.boundingBox()) ?? assert.fail()];
  await graph.click({ position: { x: (width * 20.5) / 40, y: 80 } });
  assert.notEqual(await pixels(graph), before);
  assert.match(await status.innerText(), /^Frame 20 took 2[01]\.\d ms. It is a hitch: cpu, /);
  assert.match(await range.innerText(), /^2[456]\.\d ms of /);
  assert.equal((await hoverLines(page.locator("#timeline canvas"), 0.5, 0.21))[0], "frame 20, hitch: cpu");

  /** @type {{ frame: { children: { children: { name: string }[] }[] } }} */
  const { frame } = JSON.parse(run(SHADERPROF, "report", "planted.pftrace", "--frame", "20", "--json"));
  const names = frame.children[0].children.map(({ name }) => name);
  assert.deepEqual(await tree.locator("tbody th").allTextContents(), [`label ${MARKUP}`, ...names]);

  await page.waitForURL(/frame=20/);
  const view = [await status.innerText(), await range.innerText()];
  await page.reload();
  await settled(page);
  assert.deepEqual([await status.innerText(), await range.innerText()], view);
}));

test("keys and links lead to the hitches and to any frame", () => withPage("planted.html", async (page) => {
  const { graph, status, range } = partsOf(page);
  for (const [key, number] of [["n", 20], ["n", 30], ["ArrowRight", 31], ["Home", 0], ["End", 39]]) {
    await press(graph, String(key));
    assert((await status.innerText()).startsWith(`Frame ${number} took`), String(key));
  }
  await press(graph, "Escape");
  assert.doesNotMatch(await range.innerText(), / of /);
  await page.locator("#overview").getByRole("link", { name: "frame 30" }).last().click();
  await settled(page);
  assert.match(await status.innerText(), /^Frame 30 .*compiling: 10.0 ms/s);
  assert(await isInView(status));
  assert.match(await range.innerText(), /^1[234]\.\d ms of /);
}));

test("of many frames, the hitches and a typical one have contents", () => withPage("long.html", async (page) => {
  const { graph, status, tree } = partsOf(page);
  const { width } = (await graph.boundingBox()) ?? assert.fail();
  await graph.click({ position: { x: (width * 20) / 3000 - 1, y: 80 } });
  assert.match(await status.innerText(), /^Frame 20 /);
  assert(await tree.isVisible());
  await page.getByRole("button", { name: "a typical frame" }).click();
  assert(await tree.isVisible());
  await press(graph, "End");
  assert.equal(await page.locator("#frames .typed").innerText(), "shaderprof report long.pftrace --frame 2999");
}));

test("a trace from before submits were recorded has no frame graph", () => {
  const trace = join(import.meta.dirname, "../../cli/tests/formats/v1-deferred-draws.pftrace");
  run(SHADERPROF, "report", trace, "--html", "older.html");
  return withPage("older.html", async (page) => {
    assert.equal(await page.locator("#frames").count(), 0);
    await press(page.locator("#timeline canvas"), "ArrowRight", "ArrowUp");
    assert.match(await page.locator("#timeline .status").innerText(), /^vkQueueSubmit.* · CPU call/);
  });
});
