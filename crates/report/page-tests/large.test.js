// Pages of very many dispatches. The times are printed, and not judged.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { PLANTED, SHADERPROF, press, run, scratch, withPage } from "./support.js";

const CASES = [
  { dispatches: 1_000_000, perFrame: 1000, isMerged: false },
  { dispatches: 1_000_000, perFrame: 1, isMerged: undefined },
  { dispatches: 1_500_000, perFrame: 1000, isMerged: true },
];

for (const { dispatches, perFrame, isMerged } of CASES) {
  test(`${dispatches} dispatches, ${perFrame} to a submit and a frame, are under 10 MB`, async (context) => {
    run(PLANTED, "large.pftrace", String(dispatches), String(perFrame));
    run(SHADERPROF, "report", "large.pftrace", "--html", "large.html");
    const { size } = statSync(join(scratch, "large.html"));
    assert(size < 10_000_000, `${size} bytes`);

    await withPage("large.html", async (page) => {
      const openMs = await page.evaluate(() => performance.now());
      assert((await page.locator("#answer").innerText()).includes(`${dispatches.toLocaleString("en")} dispatches`));
      const notes = await page.locator("#timeline").innerText();
      if (isMerged !== undefined) assert.equal(/merged into buckets.* for the GPU's work/.test(notes), isMerged);
      assert.equal(/for the CPU's calls, .* for frames/.test(notes), perFrame === 1);
      assert(await page.locator("*").count() < 2000);

      const canvas = page.locator("#timeline canvas");
      const paintMs = await canvas.evaluate(async (node) => {
        const [frames, started] = [20, performance.now()];
        for (let frame = 0; frame < frames; frame++) {
          node.dispatchEvent(new KeyboardEvent("keydown", { key: "0" }));
          await new Promise(requestAnimationFrame);
        }
        return (performance.now() - started) / frames;
      });
      context.diagnostic(`${size} bytes, open after ${openMs.toFixed()} ms, ${paintMs.toFixed()} ms a frame`);

      await press(canvas, "ArrowRight", "ArrowDown", "ArrowUp");
      assert.match(await page.locator("#timeline .status").innerText(), /^pass .* · 500 us/);
      await press(canvas, "ArrowLeft");
      assert.match(await page.locator("#timeline .status").innerText(), /dispatch( \d+)?, size [12] × 2 × 3/);

      await page.getByRole("button", { name: /^Show \d+ more/ }).click();
      await page.locator("#costs").getByRole("button", { name: "kernel 7", exact: true }).click();
      await page.locator("#costs").getByRole("link", { name: "slowest call" }).click();
      assert.match(await page.locator("#timeline .status").innerText(), /^kernel 7 .*dispatch 47,.* 300 us/);
      assert.match(await page.locator("#timeline .capture").innerText(), /capture -d 47 .* -- APP\.\.\.$/);
    });
  });
}
