// The timeline of a planted trace: 80 dispatches in 4 frames, and then a pass.

import assert from "node:assert/strict";
import { test } from "node:test";
import { MARKUP, PLANTED, SHADERPROF, hoverLines, isInView, pixels, press, run, settled, withPage } from "./support.js";

run(PLANTED, "planted.pftrace", "80", "20", "planted.html");
run(PLANTED, "crowded.pftrace", "20000", "1000", "crowded.html");

/** Where the tracks are, as parts of the timeline's height. */
const [FRAMES_HEIGHT, CALLS_HEIGHT, WORK_HEIGHT] = [0.21, 0.38, 0.72];

test("the timeline names its slices, zooms and pans", () => withPage("planted.html", async (page) => {
  const [canvas, status, range] = ["canvas", ".status", ".range"].map((part) => page.locator(`#timeline ${part}`));
  const first = [MARKUP, "dispatch 0, size 1 × 2 × 3", "1.00 ms, from 0.000 ms"];
  assert.deepEqual(await hoverLines(canvas, 0.02, WORK_HEIGHT), first);
  await press(canvas, "ArrowRight");
  assert.equal(await status.innerText(), first.join(" · "));
  await press(canvas, "ArrowRight");
  assert.match(await status.innerText(), /^kernel 1 .* from 1\.0[012]\d ms$/);
  await press(canvas, "ArrowUp");
  assert.match(await status.innerText(), /^label /);
  await press(canvas, "ArrowDown", "ArrowDown");
  assert.match(await status.innerText(), /^paint · draw · 300 us/);

  await press(canvas, "Escape");
  const views = [await pixels(canvas)];
  const changes = async (/** @type {() => Promise<void>} */ action) => {
    await action();
    const view = await pixels(canvas);
    assert(!views.includes(view), String(action));
    views.push(view);
  };
  await changes(() => press(canvas, "w"));
  assert.match(await range.innerText(), / of /);
  await changes(() => press(canvas, "d"));
  await changes(() => canvas.dragTo(canvas, { sourcePosition: { x: 100, y: 90 }, targetPosition: { x: 600, y: 90 } }));
  await changes(async () => {
    const before = await range.innerText();
    await page.mouse.wheel(0, -300);
    await range.filter({ hasNotText: before }).waitFor();
  });
  await press(canvas, "0");
  assert.equal(await pixels(canvas), views[0]);
}));

test("selecting a shader picks out its slices", () => withPage("planted.html", async (page) => {
  const canvas = page.locator("#timeline canvas");
  const [all, name] = [await pixels(canvas), page.locator("tbody .name", { hasText: "kernel" }).first()];
  await name.click();
  assert.notEqual(await pixels(canvas), all);
  await press(canvas, "ArrowRight", "ArrowRight");
  assert((await page.locator("#timeline .status").innerText()).startsWith(`${await name.innerText()} · `));
  await press(canvas, "Escape");
  assert.equal(await name.getAttribute("aria-pressed"), "false");
  assert.equal(await pixels(canvas), all);
}));

test("it has the CPU's calls and the frames", () => withPage("planted.html", async (page) => {
  const [canvas, status] = ["canvas", ".status"].map((part) => page.locator(`#timeline ${part}`));
  assert.equal((await hoverLines(canvas, 0.02, FRAMES_HEIGHT))[0], "frame 0");
  assert.deepEqual((await hoverLines(canvas, 0.02, CALLS_HEIGHT)).slice(0, 2), ["vkWaitForFences", "CPU wait"]);
  await press(canvas, "ArrowRight", "ArrowUp", "ArrowUp");
  assert.match(await status.innerText(), /^vkQueueSubmit · CPU call · \d+ ns, from 0.000 ms/);
  await press(canvas, "ArrowUp", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowRight");
  assert.match(await status.innerText(), /^frame 3 · /);
}));

test("a shader leads to its slowest call, and to the command for it", () => withPage("planted.html", async (page) => {
  /** @type {{ dispatch_list: { id: number, shader: string, gpu_ns: number }[] }} */
  const { dispatch_list } = JSON.parse(run(SHADERPROF, "report", "planted.pftrace", "--dispatches", "--json"));
  const calls = dispatch_list.filter(({ shader }) => shader === "kernel 7").sort((a, b) => b.gpu_ns - a.gpu_ns);
  const [status, command] = [".status", ".capture code"].map((part) => page.locator(`#timeline ${part}`));
  await page.locator("#costs").getByRole("button", { name: "kernel 7", exact: true }).press("Enter");
  await page.locator("#costs").getByRole("link", { name: "slowest call" }).press("Enter");
  await settled(page);
  assert.match(await status.innerText(), /^kernel 7 · dispatch 47, size 2 × 2 × 3 · 300 us/);
  assert.equal(await command.innerText(), `shaderprof capture -d 47 -o dispatch-47.spcap -- ${MARKUP}`);
  assert(await isInView(command));
  assert.match(await page.locator("#timeline .range").innerText(), /^2.40 ms of /);
  await page.keyboard.press("n");
  assert((await status.innerText()).startsWith(`kernel 7 · dispatch ${calls[1].id},`));
  await page.keyboard.press("p");
  assert.match(await status.innerText(), /dispatch 47,/);
}));

test("the pointer finds a picked shader among others, and keeps it", () => withPage("crowded.html", async (page) => {
  const canvas = page.locator("#timeline canvas");
  await page.getByRole("button", { name: /^Show \d+ more/ }).click();
  const name = page.locator("#costs").getByRole("button", { name: "kernel 1", exact: true });
  await name.click();
  const { width, height } = (await canvas.boundingBox()) ?? assert.fail();
  let found = 0;
  for (const x of [0.1, 0.3, 0.5, 0.7, 0.9]) {
    if ((await hoverLines(canvas, x, WORK_HEIGHT))[0] !== "kernel 1") continue;
    found++;
    await canvas.click({ position: { x: width * x, y: height * WORK_HEIGHT } });
    assert.match(await page.locator("#timeline .status").innerText(), /^kernel 1 · /);
    assert.equal(await name.getAttribute("aria-pressed"), "true");
  }
  // The shader has about two calls within the pointer's reach, so a place can be without one.
  assert(found >= 3, `${found} of 5`);
  await canvas.click({ position: { x: width / 2, y: height * CALLS_HEIGHT } });
  assert.equal(await name.getAttribute("aria-pressed"), "true");
}));
