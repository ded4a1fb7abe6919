// The address holds the view, and the theme is remembered.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PLANTED, currentLine, isInView, pixels, press, run, settled, withPage } from "./support.js";

/** @import { Page } from "playwright-core" */

run(PLANTED, "planted.pftrace", "80", "20", "inside.html");

/** @param {Page} page */
async function viewOf(page) {
  await settled(page);
  return {
    table: await page.locator("#costs").innerText(),
    timeline: await page.locator("#timeline").innerText(),
    picture: await pixels(page.locator("#timeline canvas")),
    regions: await page.locator(".frame.selected").allInnerTexts(),
    line: await currentLine(page.locator(".listing")),
  };
}

test("reloading or pasting the address restores the view", () => withPage("inside.html", async (page) => {
  const [plainAddress, plain] = [page.url(), await viewOf(page)];
  await page.getByRole("button", { name: "By label" }).click();
  await page.locator("#costs").getByRole("button", { name: "Calls" }).click();
  await page.locator("#costs").getByRole("button", { name: /^kernel/ }).first().click();
  await press(page.locator("#timeline canvas"), "ArrowRight", "w", "w", "d");
  await page.getByText("cheap call").click();
  await page.getByRole("button", { name: "Disassembly" }).click();
  await page.getByText("line 372 ").click();
  await page.waitForURL(/line-0=1-372/);
  const [address, changed] = [page.url(), await viewOf(page)];
  for (const [part, value] of Object.entries(changed)) assert.notDeepEqual(value, Reflect.get(plain, part), part);

  await page.reload();
  assert.deepEqual(await viewOf(page), changed);
  await withPage(`inside.html${new URL(address).hash}`, async (other) => {
    assert.deepEqual(await viewOf(other), changed);
    assert(await isInView(other.locator(".current span").last()));
  });
  // These addresses differ only after the `#`, so the page stays and must follow them.
  await page.goto(`${plainAddress}#`);
  assert.deepEqual({ ...(await viewOf(page)), line: undefined }, { ...plain, line: undefined });
  await page.goto(address);
  assert.deepEqual(await viewOf(page), changed);
}));

test("a link keeps the rest of the view, and Back undoes it", () => withPage("inside.html", async (page) => {
  await page.locator("#costs").getByRole("button", { name: "kernel 7", exact: true }).click();
  await page.getByRole("link", { name: "Method" }).click();
  await page.waitForURL(/at=method&pick=/);
  await page.locator("#timeline").getByRole("link", { name: "slowest call" }).click();
  assert.match(await page.locator("#timeline .status").innerText(), /dispatch 47/);
  await page.goBack();
  await page.locator("#timeline .status:empty").waitFor({ state: "attached" });
  assert.match(await page.locator("#timeline .legend").innerText(), /Picked out: kernel 7/);
}));

test("an address that makes no sense gives the plain view", () => withPage("inside.html", async (page) => {
  const plain = await viewOf(page);
  const views = [
    "table=x&sort=-y&pick=z&zoom=9-1&slice=99-0&region-0=77&line-0=9-9&frame=99&at=<img>&theme=%00%",
    "sort=constructor&zoom=NaN-Infinity&slice=0-999&region-0=&line-0=0-0&line-7=0-1&frame=-1&at=-9",
  ];
  for (const view of views) {
    await withPage(`inside.html#${view}`, async (other) => assert.deepEqual(await viewOf(other), plain));
  }
}));

for (const isStorageDenied of [false, true]) {
  test(`the theme survives a reload ${isStorageDenied ? "without" : "with"} storage`, () =>
    withPage("inside.html", async (page) => {
      if (isStorageDenied) {
        await page.addInitScript(() => Object.defineProperty(window, "localStorage", {
          get() {
            throw new DOMException("Access is denied.", "SecurityError");
          },
        }));
        await page.reload();
      }
      for (const theme of ["dark", "light"]) {
        await page.getByRole("button", { name: "Light or dark" }).click();
        if (isStorageDenied) await page.waitForURL(new RegExp(`theme=${theme}`));
        await page.reload();
        assert.equal(await page.locator("html").evaluate((root) => getComputedStyle(root).colorScheme), theme);
      }
    }, { colorScheme: "light" }));
}
