// The listings of a planted shader, which calls one function from two places.

import assert from "node:assert/strict";
import { test } from "node:test";
import { MARKUP, PLANTED, currentLine, press, run, settled, withPage } from "./support.js";

run(PLANTED, "planted.pftrace", "80", "20", "inside.html");

test("a long listing opens at its hottest line, scrolls, and switches", () => withPage("inside.html", async (page) => {
  const listing = page.locator(".listing");
  assert.deepEqual(await currentLine(listing), ["~50.0%", "64", "", "15000", `line 15000 ${MARKUP}`]);
  assert(await listing.locator(".line").count() < 1000);
  await press(listing, "End");
  await listing.getByText(`line 20000 ${MARKUP}`).waitFor();
  await page.getByRole("group", { name: "Listing" }).getByRole("button").last().click();
  assert.equal(await listing.locator("code").count(), 3);
}));

test("a listing has lines wherever it is scrolled to", () => withPage("inside.html", async (page) => {
  const listing = page.locator(".listing");
  /** Scrolls there, and gives the numbers of the first and the last line that are drawn. @param {number} line */
  const drawnAt = async (line) => {
    await listing.evaluate((node, top) => node.scrollTo({ top }), (line - 1) * 20);
    await settled(page);
    const numbers = await listing.locator(".lines .line > :nth-child(4)").allTextContents();
    return [Number(numbers[0]), Number(numbers.at(-1))];
  };
  for (const [name, length] of /** @type {const} */ ([["Disassembly", 700], ["GLSL", 20_000]])) {
    await page.getByRole("button", { name }).click();
    for (const line of [1, length - 23, 400, 1, length - 400, length - 23]) {
      const [first, last] = await drawnAt(line);
      assert(first <= line && last >= line + 23, `lines ${first} to ${last} at line ${line} of ${length}`);
    }
  }
}));

test("a selected region's lines have their cost within it", () => withPage("inside.html", async (page) => {
  const [listing, flame] = [page.locator(".listing"), page.getByLabel("Flame graph of regions")];
  for (const [region, share] of [["cheap call", "~8.0%"], ["costly call", "~42.0%"], ["main", "~50.0%"]]) {
    await flame.getByText(region).click();
    assert.equal((await currentLine(listing))[0], share);
    assert.equal(await page.locator(".analysis .chips button").first().innerText(), `line 15000, ${share}`);
  }
}));
