import { CNN, CORPUS, expect, hasCorpus, made, sample, test } from "./lens.js";

const reading = async (page, name) => parseFloat(await page.locator(".readings > div", { hasText: name }).locator("dd").textContent());

test("the histogram follows a control while it is dragged", async ({ lens, page }) => {
  await lens.drop(CNN);
  await lens.clickOp(2);
  const [plot, bits] = [page.getByRole("img", { name: /^Error/ }), page.getByRole("slider", { name: "Bits" })];
  const [atEight, before] = [await reading(page, "SQNR"), await lens.picture(plot)];
  const { x, y, width, height } = await bits.boundingBox();
  await page.mouse.move(x + (width * 6) / 14, y + height / 2);
  await page.mouse.down();
  await page.mouse.move(x + 8 + ((width - 16) * 2) / 14, y + height / 2, { steps: 8 });
  // The button is still down. Four bits fewer cost 20·log10(127 / 7) = 25.2 dB.
  await expect(bits).toHaveValue("4");
  await expect.poll(async () => Math.round(atEight - (await reading(page, "SQNR")))).toBe(25);
  expect(await lens.picture(plot)).not.toBe(before);
  for (const at of [1, 0, 0.7, 0.1, 1]) await page.mouse.move(x + width * at, y + height / 2, { steps: 5 });
  await page.mouse.up();
  await expect.poll(async () => Math.round((await reading(page, "SQNR")) - atEight)).toBe(48);
});

test("each control changes the error as it should", async ({ lens, page }) => {
  const type = "tensor<2x3xf32>";
  await lens.open(made("w.mlir", `%w = arith.constant dense<[[0.0, 2.5, 127.0], [-1.0, 0.0, 0.0]]> : ${type}\n%0 = "tfl.fully_connected"(%x, %w) : (${type}, ${type}) -> ${type}`));
  await lens.button("Op").click();
  await lens.clickOp(1);
  const meaning = lens.panel.locator(".hint");
  await expect(meaning).toContainText("Scale 0.007874 to 1, zero point 0");
  await page.getByLabel("Scales").selectOption("per tensor");
  await expect(meaning).toContainText("Scale 1, zero point 0");
  expect([await reading(page, "Max error"), await reading(page, "SQNR"), await reading(page, "Clipped")]).toEqual([0.5, 48.1, 0]);
  await page.getByRole("slider", { name: "Clip at" }).fill("500");
  await expect.poll(() => reading(page, "Max error")).toBe(63.5);
  expect(await reading(page, "Clipped")).toBe(16.7);
  await page.getByLabel("Symmetric").uncheck();
  await expect(meaning).toContainText("Scale 0.5039, zero point -125");
  await page.getByLabel("Narrow range").uncheck();
  await expect(meaning).toContainText("Scale 0.502, zero point -126");
  await page.getByRole("slider", { name: "Clip above" }).fill("1");
  await expect.poll(() => reading(page, "Clipped")).toBe(33.3);
});

test("a quantized weight shows its parameters and values, and saves as .npy", async ({ lens }) => {
  await lens.open(sample("tac-placement.mlir"));
  await lens.clickOp(7);
  await expect(lens.panel).toContainText("scale 0.004, zero point 0");
  await expect(lens.panel).toContainText("stride_h1");
  await lens.button("Values").click();
  await expect(lens.panel.locator("tbody tr")).toHaveCount(16);
  const [index, stored, real] = await lens.panel.locator("tbody tr").nth(1).locator("td").allTextContents();
  expect(index).toBe("[0, 0, 0, 1]");
  expect(Number(real)).toBeCloseTo(0.004 * stored, 6);
  const [integers, floats] = [await lens.download("Save as .npy"), await lens.download("Save dequantized")];
  expect(integers.toString("latin1")).toContain("'descr': '<i1', 'fortran_order': False, 'shape': (8,3,3,8,)");
  expect([integers.readInt8(129), integers.length]).toEqual([Number(stored), 128 + 576]);
  expect(floats.readFloatLE(128 + 4)).toBeCloseTo(Number(real), 6);
});

test("f16 and sparse weights have histograms too", async ({ lens, page }) => {
  test.skip(!hasCorpus, `there is no ${CORPUS}`);
  for (const name of ["face_detection_short_range_fp16", "face_detection_full_range_sparse"]) {
    await lens.open(`${CORPUS}/tflite/real/${name}.tflite`);
    await page.getByLabel("Search").fill('op:"conv_2d"');
    await expect(page.getByRole("status")).toContainText("found");
    await page.getByLabel("Search").press("Shift+Enter");
    await expect(lens.panel).toContainText("stored as f16");
    expect(await reading(page, "SQNR")).toBeGreaterThan(35);
  }
});
