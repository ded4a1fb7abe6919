// Pages of very many dispatches. The times are printed, and not judged.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { PLANTED, SHADERPROF, press, run, scratch, withPage } from "./support.js";

for (const [dispatches, isMerged] of /** @type {const} */ ([[1_000_000, false], [1_500_000, true]])) {
  test(`${dispatches} dispatches are under 10 MB, ${isMerged ? "merged" : "each kept"}`, async (context) => {
    run(PLANTED, "large.pftrace", String(dispatches));
    run(SHADERPROF, "report", "large.pftrace", "--html", "large.html");
    const { size } = statSync(join(scratch, "large.html"));
    assert(size < 10_000_000, `${size} bytes`);

    await withPage("large.html", async (page) => {
      const openMs = await page.evaluate(() => performance.now());
      assert((await page.locator("#answer").innerText()).includes(`${dispatches.toLocaleString("en")} dispatches`));
      assert.equal(/merged into buckets/.test(await page.locator("#timeline").innerText()), isMerged);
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
      assert.match(await page.locator("#timeline .status").innerText(), /^pass .* · 500 µs/);
      await press(canvas, "ArrowLeft");
      assert.match(await page.locator("#timeline .status").innerText(), /dispatch of [12] × 2 × 3/);
    });
  });
}
