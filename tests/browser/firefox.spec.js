import { readFileSync } from "node:fs";
import { firefox, test } from "@playwright/test";
import { CNN, Lens, expect } from "./lens.js";

test("the main path works in Firefox", async ({ baseURL }, info) => {
  test.skip(!process.env.FIREFOX, "Firefox is not installed");
  // This channel drives a stock Firefox, over WebDriver BiDi.
  const browser = await firefox.launch({ channel: "moz-firefox", executablePath: process.env.FIREFOX, args: [] });
  try {
    const [page, faults] = [await browser.newPage({ viewport: { width: 1440, height: 900 } }), []];
    page.on("pageerror", (error) => faults.push(error.stack));
    await page.goto(baseURL);
    const lens = new Lens(page);
    await lens.drop(CNN);
    expect(await lens.hue(1)).toBe("blue");
    await lens.clickOp(2);
    await expect(lens.panel).toContainText("SQNR42.5 dB");
    await lens.button("MLIR").click();
    await expect(page.locator(".cm-content")).toContainText("tfl.conv_2d");
    const exported = await lens.download("Export", "Model as .tflite");
    expect(exported.length).toBeLessThan(readFileSync(CNN).length * 1.1);
    await page.screenshot({ path: info.outputPath("firefox.png") });
    expect(faults).toEqual([]);
  } finally {
    await browser.close();
  }
});
