// The search finds what the browser's own cannot, as it is folded or not drawn.

import assert from "node:assert/strict";
import { test } from "node:test";
import { MARKUP, PLANTED, currentLine, isInView, run, settled, withPage } from "./support.js";

run(PLANTED, "planted.pftrace", "80", "20", "inside.html");

/** Types a query as a reader would, and waits for what it finds. @param {import("playwright-core").Page} page */
async function search(page, query = "", found = "") {
  await page.keyboard.press("/");
  await page.keyboard.insertText(query);
  await page.locator(".found .help").getByText(found, { exact: true }).waitFor();
}

test("it finds rows that are folded or in another table", () => withPage("inside.html", async (page) => {
  const row = page.locator("tr:focus");
  assert.equal(await page.locator("#costs").getByText("kernel 1", { exact: true }).count(), 0);
  await search(page, "KERNEL 1 ·", "3 matches");
  await page.keyboard.press("Enter");
  assert.match(await row.innerText(), /^kernel 1\s/);
  assert(await isInView(row));

  await search(page, "kernel 1 ·", "3 matches");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("ArrowDown");
  assert((await page.locator("[aria-selected]").innerText()).endsWith(`By label › label ${MARKUP}`));
  await page.keyboard.press("Enter");
  assert.match(await page.locator("tr.inner:focus").innerText(), /^kernel 1\s/);
  assert(await isInView(row));
}));

test("it finds lines far from those drawn, and in another listing", () => withPage("inside.html", async (page) => {
  const listing = page.locator(".listing");
  await page.locator(".analysis summary").first().click();
  await search(page, "line 19999 <", "1 match");
  await page.keyboard.press("Enter");
  await page.locator(".listing:focus").waitFor();
  assert.equal((await currentLine(listing))[3], "19999");
  assert(await isInView(listing.locator(".current span").last()));

  await search(page, "line 650 <", "2 matches");
  await page.getByRole("option", { name: /Disassembly:650/ }).click();
  await settled(page);
  assert.equal((await currentLine(listing))[3], "650");
  assert.equal(await page.getByRole("button", { name: "Disassembly" }).getAttribute("aria-pressed"), "true");
}));

test("rows come before lines", () => withPage("inside.html", async (page) => {
  await page.getByRole("combobox").fill("onerror");
  assert.match(await page.locator("[aria-selected]").innerText(), /Ranking$/);
}));

test("the keys reach every match, and matches stay text", () => withPage("inside.html", async (page) => {
  await search(page, "line 1", "11,223 matches");
  for (let presses = 0; presses < 60; presses++) await page.keyboard.press("ArrowDown");
  assert.match(await page.locator("[aria-selected]").innerText(), /^line 149 /);
  assert.equal(await page.locator("img").count(), 0);
  await page.keyboard.press("Escape");
  assert(await page.locator(".found").isHidden());
  await search(page, "(.*", "No row or line has that.");
}));
