// The headline, the overview and the ranking are those of `report`, and lead to what they name.

import assert from "node:assert/strict";
import { test } from "node:test";
import { MARKUP, PLANTED, SHADERPROF, cells, currentLine, isInView, press, run, settled, withPage } from "./support.js";

run(PLANTED, "planted.pftrace", "400", "10", "inside.html");
run(SHADERPROF, "report", "planted.pftrace", "--html", "report.html");

/** @type {{ ranking: { title: string, kind: string, calls: number, share: number }[] }} */
const { ranking } = JSON.parse(run(SHADERPROF, "report", "planted.pftrace", "--json"));

test("the terminal has each sentence of the headline and the overview", () => withPage("report.html", async (page) => {
  const text = run(SHADERPROF, "report", "planted.pftrace");
  const sentences = await page.locator("h1, .lead, .topics dd > div > div").allTextContents();
  for (const sentence of sentences) assert(text.includes(sentence), sentence);
  for (const wanted of [/^The slowest shader is/, /first submit/, /^40 submits, 40 barriers/, /99th percentile/]) {
    assert(sentences.some((sentence) => wanted.test(sentence)), String(wanted));
  }
}));

test("the first table is the ranking, and the headline names its top", () => withPage("report.html", async (page) => {
  await page.getByRole("button", { name: /^Show \d+ more/ }).press("Enter");
  const names = await page.locator("#costs .name").evaluateAll((all) => all.map((name) => name.getAttribute("title")));
  assert.deepEqual(names, ranking.map((row) => row.title));
  assert.deepEqual(await cells(page, "Kind"), ranking.map((row) => row.kind));
  assert.deepEqual(await cells(page, "Calls"), ranking.map((row) => String(row.calls)));
  const shares = await cells(page, "Share");
  assert.deepEqual(shares, ranking.map((row) => `${(row.share * 100).toFixed(1)}%`));
  assert((await page.locator("#answer").innerText()).includes(`is ${names[0]} (compute): ${shares[0]} of all`));
}));

test("the headline's shaders, loops and lines are links", () => withPage("inside.html", async (page) => {
  const follow = async (/** @type {string | RegExp} */ name) => {
    await page.locator("#answer").getByRole("link", { name }).first().press("Enter");
    await settled(page);
  };
  await page.locator(".analysis summary").first().click();
  await follow(`${MARKUP} (compute)`);
  assert(await isInView(page.locator(".analysis[open] h3").first()));
  await follow("GLSL line 14990");
  assert.match(await page.locator(".flame:focus .selected").innerText(), /loop at GLSL line 14990/);
  await page.getByRole("button", { name: "Disassembly" }).click();
  await follow("GLSL line 15000");
  assert.deepEqual((await currentLine(page.locator(".listing:focus"))).slice(0, 4), ["~50.0%", "64", "", "15000"]);
  await follow(`${ranking[1].title} (compute)`);
  const picked = page.locator("#costs .name[aria-pressed=true]");
  assert.equal(await picked.getAttribute("title"), ranking[1].title);
  assert(await isInView(picked));
}));

test("a pipeline has its primitives and fragments", () => withPage("report.html#table=pipeline", async (page) => {
  assert.deepEqual([await cells(page, "Primitives"), await cells(page, "Fragments")], [["12"], ["64,000"]]);
}));

test("shaders with one name show their hashes, even in a narrow window", () => withPage("report.html", async (page) => {
  for (const table of ["Ranking", "By shader", "By label"]) {
    await page.getByRole("button", { name: table }).click();
    await page.getByRole("button", { name: /^Show \d+ more/ }).click();
    const hashes = page.locator(".row-name", { hasText: "twin" }).locator(".hash:visible");
    assert.deepEqual((await hashes.allTextContents()).sort(), ["008a0000", "008b0000"]);
  }
  await page.locator("#costs").getByRole("button", { name: "twin [008b0000]", exact: true }).click();
  await press(page.locator("#timeline canvas"), "ArrowRight");
  assert.match(await page.locator("#timeline").innerText(), /Picked out: twin \[008b0000\].*^twin \[008b0000\] · /ms);
}, { viewport: { width: 400, height: 700 } }));
