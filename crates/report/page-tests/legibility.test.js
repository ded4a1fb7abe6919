// Text stands out from what is behind it in both themes, and a narrow window keeps what matters in view.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PLANTED, isInView, pixels, run, withPage } from "./support.js";

run(PLANTED, "planted.pftrace", "400", "10", "inside.html");

/** Runs in the page. Finds the text with the least contrast to its layers of background, by WCAG's formula. */
function weakestText() {
  const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("There is no canvas.");
  const luminance = (/** @type {string[]} */ layers) => {
    for (const colour of layers) {
      context.fillStyle = colour;
      context.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...context.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  /** @type {(node: Element | null) => string[]} */
  const backgrounds = (node) =>
    (node ? [...backgrounds(node.parentElement), getComputedStyle(node).backgroundColor] : []);
  const texts = [...document.querySelectorAll("body *")].filter((node) =>
    node.checkVisibility() && [...node.childNodes].some((child) => child instanceof Text && child.data.trim()));
  const contrasts = texts.map((node) => {
    const layers = backgrounds(node);
    const ratio = (luminance([...layers, getComputedStyle(node).color]) + 0.05) / (luminance(layers) + 0.05);
    return { text: node.outerHTML, contrast: Math.max(ratio, 1 / ratio) };
  });
  const [weakest] = contrasts.sort((one, other) => one.contrast - other.contrast);
  return { ...weakest, isLight: luminance(backgrounds(document.body)) > 0.5 };
}

for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
  test(`in ${colorScheme}, all text has a contrast of 4.5, on hot lines too`, () =>
    withPage("inside.html", async (page) => {
      await page.locator("#costs button.name").first().click();
      await page.getByRole("button", { name: "a typical frame" }).click();
      // The hottest line is the current one at first, and that has stronger figures.
      await page.getByText("line 15001 ").click();
      await page.getByRole("combobox").fill("kernel");
      await page.getByRole("option").first().waitFor();
      const { text, contrast, isLight } = await page.evaluate(weakestText);
      assert.equal(isLight, colorScheme === "light");
      assert(contrast >= 4.5, `${contrast} in ${text}`);

      const timeline = page.locator("#timeline canvas");
      const before = await pixels(timeline);
      await page.getByRole("button", { name: "Light or dark" }).click();
      assert.notEqual(await pixels(timeline), before);
    }, { colorScheme }));
}

for (const width of [400, 800]) {
  test(`in ${width} pixels the page fits, and Share stays in view`, () => withPage("inside.html", async (page) => {
    await page.getByRole("button", { name: "a typical frame" }).click();
    assert(await page.locator("html").evaluate((root) => root.scrollWidth <= root.clientWidth));
    assert(await isInView(page.getByRole("combobox")));
    assert(await isInView(page.getByRole("link", { name: "Method" })));
    const row = page.locator("#costs tbody tr").first();
    await row.evaluate((node) => node.scrollIntoView({ block: "center", inline: "start" }));
    assert(await isInView(row.locator(".name")));
    assert(await isInView(row.locator(".share")));
    assert(await isInView(page.locator("#costs").getByRole("button", { name: "Share" })));
  }, { viewport: { width, height: 700 } }));
}
