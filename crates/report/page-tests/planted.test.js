// Pages of known figures, whose every name is markup.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { MARKUP, PLANTED, SHADERPROF, cells, hoverLines, press, run, withPage } from "./support.js";

run(PLANTED, "planted.pftrace", "80", "20", "inside.html");
run(SHADERPROF, "report", "planted.pftrace", "--html", "report.html");

test("names and source stay text", () => withPage("inside.html", async (page) => {
  const places = ["h1", ".lead", ".command", "header .name", ".costs .name", "h3", ".frame", ".line code", ".notes li"];
  for (const place of places) assert(await page.locator(place).filter({ hasText: MARKUP }).count() > 0, place);
  assert((await page.title()).includes(MARKUP));
  assert.equal(await page.locator("img").count(), 0);
  const word = (await page.locator(".next code").innerText()).replace(/^shaderprof compare (.*) --with .*/, "$1");
  assert.equal(run("sh", "-c", `printf %s ${word}`), MARKUP);
}));

test("registers name their compiler, and leave a missing figure out", () => withPage("inside.html", async (page) => {
  const figures = page.locator(".heading").filter({ hasText: `On chip, compiled by ${MARKUP}` }).locator("+ *");
  assert.match(await figures.innerText(), /^Vector registers\s+96\s+Subgroups per SIMD\s+10$/);
}));

test("the table of shaders sorts, and opens into sizes", () => withPage("report.html#table=shader", async (page) => {
  const names = () => page.locator("#costs tbody .name").allTextContents();
  await page.getByRole("button", { name: /^Show \d+ more/ }).press("Enter");
  const byName = page.getByRole("button", { name: "Shader", exact: true });
  await byName.press("Enter");
  assert.deepEqual((await names()).slice(0, 3), [MARKUP, "kernel 1", "kernel 2"]);
  await byName.press("Enter");
  assert.deepEqual((await names()).slice(0, 4), ["twin", "twin", "paint", "kernel 37"]);

  await page.getByRole("button", { name: "Rows of kernel 7" }).press("Enter");
  assert.deepEqual((await page.locator(".inner > :nth-child(2)").allTextContents()).sort(), ["1 × 2 × 3", "2 × 2 × 3"]);
  await page.keyboard.press("Enter");
  assert.equal(await page.locator(".inner").count(), 0);
}));

test("labels open into their shaders, and passes have a table", () => withPage("report.html", async (page) => {
  await page.getByRole("button", { name: "By label" }).click();
  assert.deepEqual((await page.locator("tbody .name").allTextContents()).slice(0, 2), [`label ${MARKUP}`, MARKUP]);
  assert.equal((await cells(page, "Calls"))[0], "80");
  await page.getByRole("button", { name: "Passes" }).click();
  assert.deepEqual([await cells(page, "Pass"), await cells(page, "Median")], [[`pass ${MARKUP}`], ["500 us"]]);
}));

test("times that are shares of a pass are marked as estimates", () => {
  const trace = join(import.meta.dirname, "../../cli/tests/formats/v1-deferred-draws.pftrace");
  run(SHADERPROF, "report", trace, "--html", "estimates.html");
  return withPage("estimates.html#table=shader", async (page) => {
    assert.match(await page.locator("h1").innerText(), /raymarch.frag.*: an estimated \d/);
    const [time] = await cells(page, "Time");
    assert.match(time, /^~\d+ ms$/);
    await page.getByRole("button", { name: "Passes" }).click();
    assert.deepEqual(await cells(page, "Time"), [time.slice(1)]);
  });
});

test("zones are as wide as their shares, and zoom", () => withPage("inside.html", async (page) => {
  const flame = page.getByLabel("Flame graph of zones");
  const width = async () => (await flame.getByText(MARKUP).boundingBox())?.width ?? 0;
  const whole = (await flame.boundingBox())?.width ?? 0;
  assert(Math.abs((await width()) - 0.2 * whole) < 1);
  await press(flame, "ArrowDown", "ArrowDown", "Enter");
  assert(Math.abs((await width()) - 0.25 * whole) < 1);
  await flame.getByText(MARKUP).dblclick();
  assert(Math.abs((await width()) - whole) < 1);
}));

test("a large heatmap gives its values", () => withPage("inside.html", async (page) => {
  const map = page.getByLabel("Heatmap");
  assert.equal((await hoverLines(map, 0.25))[0], "200 ns");
  assert.equal((await hoverLines(map, 0.75))[0], "800 ns");
  await press(map, "ArrowLeft");
  assert.match(await page.locator(".heatmap + .status").innerText(), /^200 ns · x 958 to 959, y 0 to 1/);
}));

test("it says which shader had probes in, and why one has nothing", () => withPage("inside.html", async (page) => {
  const [probed, refused] = await page.locator(".analysis").allInnerTexts();
  assert.match(probed, /in the running program, with probes in/);
  assert.match(refused, /not analysed\s+It cannot be captured/);
}));
