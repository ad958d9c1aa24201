import { readFileSync } from "node:fs";
import { expect, test } from "@playwright/test";
// Playwright drives only its own build of Firefox.
import puppeteer from "puppeteer-core";
import { CNN } from "./lens.js";

test("in Firefox, a model opens, is quantized and runs", async ({ baseURL }, info) => {
  test.skip(!process.env.FIREFOX, "Firefox is not installed");
  const defaultViewport = { width: 1440, height: 900 };
  const browser = await puppeteer.launch({ browser: "firefox", executablePath: process.env.FIREFOX, defaultViewport, timeout: 90_000 });
  try {
    const [page, faults] = [await browser.newPage(), []];
    page.on("pageerror", (error) => faults.push(error.stack));
    await page.goto(baseURL);
    const shown = (selector) => page.$eval(`lite-lens >>> ${selector}`, (element) => element.textContent).catch(() => "");
    const click = (label) =>
      expect(async () => {
        const button = await page.evaluateHandle((label) => [...document.querySelector("lite-lens").shadowRoot.querySelectorAll("button")].find((button) => button.textContent.startsWith(label)), label);
        await button.asElement().click();
      }).toPass();
    await page.$eval("lite-lens", (element, bytes) => element.load(Uint8Array.from(bytes)), [...readFileSync(CNN)]);
    expect(await shown(".legend")).toContain("GPU8");
    const node = await page.$eval("lite-lens", (element) => element.boundsOf(2).toJSON());
    await page.mouse.click(node.x + node.width / 2, node.y + 8);
    await expect.poll(() => shown(".panel")).toMatch(/SQNR42.5\sdB/);
    await click("MLIR");
    await expect.poll(() => shown(".cm-content")).toContain("tfl.conv_2d");

    // A download is a click on a link to a Blob.
    await page.evaluate(() => {
      HTMLAnchorElement.prototype.click = async function () {
        window.savedBytes = (await (await fetch(this.href)).blob()).size;
      };
    });
    await click("Quantize");
    await click("Download the model");
    await expect.poll(() => page.evaluate(() => window.savedBytes)).toBeLessThan(readFileSync(CNN).length / 2);

    await click("Samples");
    await click("Ruined by int8");
    await click("Run on the sample");
    await expect.poll(() => shown(".panel")).toContain("outlier");
    await page.screenshot({ path: info.outputPath("firefox.png") });
    expect(faults).toEqual([]);
  } finally {
    await browser.close();
  }
});
