import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { CNN, CORPUS, expect, hasCorpus, made, npy, sample, spread, test } from "./lens.js";

const rows = (page) => page.getByRole("table", { name: "Float weights" }).locator("tbody tr");
const column = async (page, index) => (await rows(page).locator(`> :nth-child(${index})`).allTextContents()).map(parseFloat);
const choose = (page, label, option) => page.getByLabel(label, { exact: true }).selectOption({ label: option });

async function quantizing(lens, file = CNN) {
  await lens.open(file);
  await lens.tab("Quantize");
  await expect(lens.panel).toContainText("Predicted on");
}

/** Writes the model. `read` gives what LiteRT finds in another, and how far its scores are off. */
function awkwardModel(folder) {
  const run = (...words) => execFileSync(process.env.PYTHON, ["tests/browser/awkward_model.py", ...words]);
  const [file, result] = [`${folder}/awkward.tflite`, `${folder}/result.tflite`];
  mkdirSync(folder, { recursive: true });
  run("write", file);
  const read = (bytes) => {
    writeFileSync(result, bytes);
    const [before, after] = [file, result].map((path) => JSON.parse(run("read", path)));
    return { ...after, error: Math.max(...after.scores.map((score, at) => Math.abs(score - before.scores[at]))) };
  };
  return { file, read };
}

test("a change of scheme updates the size, the table and the graph's colours", async ({ lens, page }) => {
  await quantizing(lens);
  await expect.poll(async () => Math.min(...(await column(page, 4)))).toBeGreaterThan(38);
  await lens.button("Colour the graph by error").click();
  const [size, colours] = [await lens.panel.getByText("× smaller").textContent(), await lens.picture()];
  await choose(page, "Scheme", "weight-only int4");
  await expect.poll(async () => Math.min(...(await column(page, 4)))).toBeLessThan(25);
  await expect(lens.panel.getByText("× smaller")).not.toHaveText(size);
  await expect.poll(() => lens.picture()).not.toBe(colours);
  await lens.button(/^SQNR/).click();
  await expect.poll(async () => (await column(page, 4)).every((value, at, all) => !(value < all[at - 1]))).toBe(true);
});

test("the command that the page shows gives the file that it downloads", async ({ lens, page }, { outputDir }) => {
  await quantizing(lens);
  await rows(page).first().getByRole("button").click();
  await expect(page.getByRole("img", { name: /^Error \(RMS\) in each/ })).toBeVisible();
  await choose(page, "This op", "fp16");
  const command = lens.panel.getByText(/^litelens quantize/);
  await expect(command).toContainText("=fp16");
  const downloaded = await lens.download("Download the model");
  mkdirSync(outputDir, { recursive: true });
  copyFileSync(CNN, `${outputDir}/shapes-cnn.tflite`);
  const env = { PATH: `${resolve("target/debug")}:${process.env.PATH}` };
  execFileSync("sh", ["-c", await command.textContent()], { cwd: outputDir, env });
  expect(downloaded.equals(readFileSync(`${outputDir}/shapes-cnn-dynamic-int8.tflite`))).toBe(true);
});

test("a model is fitted to a size, and its recipe can be saved and loaded", async ({ lens, page }) => {
  await quantizing(lens);
  const budget = Math.round(readFileSync(CNN).length * 0.4);
  await page.getByLabel("Fit in (MB)").fill(String(budget / 1e6));
  await lens.panel.getByRole("button", { name: "Fit", exact: true }).click();
  await expect(lens.panel).toContainText("A recipe of");
  const fitted = await lens.download("Download the model");
  expect(fitted.length).toBeLessThanOrEqual(budget);
  expect(fitted.length).toBeGreaterThan(0.8 * budget);
  const recipe = await lens.download("Save the recipe");
  await lens.button("Back to presets").click();
  await lens.pick(made("bad.json", "{}"), "Load a recipe");
  await expect(lens.panel).toContainText("must be a JSON list");
  await lens.pick(made("recipe.json", recipe), "Load a recipe");
  await expect(lens.panel).toContainText("A recipe of");
  expect((await lens.download("Download the model")).equals(fitted)).toBe(true);
});

test("the result opens, and its findings lead to their ops", async ({ lens, page }) => {
  await quantizing(lens);
  await page.getByLabel("Only forms that the GPU takes").check();
  await expect(lens.panel).toContainText("the GPU refuses dynamic int8");
  await lens.button("Open it here").click();
  await expect.poll(async () => {
    await lens.tab("Findings");
    return lens.panel.textContent();
  }).toContain("Dynamic range: int8 weights");
  await lens.button(/^op \d+ conv_2d/).click();
  await lens.tab("Quantize");
  await expect(page.getByRole("img", { name: /integers, as stored/ })).toBeVisible();
});

test("an int8 model says so in one line", async ({ lens }) => {
  await lens.open(sample("quantized-lstm.tflite"));
  await lens.tab("Findings");
  await expect(lens.panel).toContainText("Fully int8: every op computes in integers.");
});

test("float islands, hybrid ops and needless pairs are found, across functions too", async ({ lens, page }) => {
  const [F, Q, W] = ["tensor<1x2xf32>", "tensor<1x2x!quant.uniform<i8:f32, 0.5>>", "tensor<2x2x!quant.uniform<i8:f32, 0.5>>"];
  await lens.open(made("mixed.mlir", `
    func.func @main(%x: ${Q}) -> ${F} {
      %0 = "tfl.abs"(%x) : (${Q}) -> ${Q}
      %1 = "tfl.dequantize"(%0) : (${Q}) -> ${F}
      %2 = func.call @inner(%1) : (${F}) -> ${F}
      %w = "tfl.pseudo_qconst"() {value = dense<1> : tensor<2x2xi8>} : () -> ${W}
      %3 = "tfl.fully_connected"(%2, %w) : (${F}, ${W}) -> ${F}
      return %3 : ${F}
    }
    func.func @inner(%x: ${F}) -> ${F} {
      %0 = "tfl.quantize"(%x) : (${F}) -> ${Q}
      %1 = "tfl.tanh"(%0) : (${Q}) -> ${Q}
      %2 = "tfl.dequantize"(%1) : (${Q}) -> ${F}
      %3 = "tfl.sin"(%2) : (${F}) -> ${F}
      return %3 : ${F}
    }`));
  await expect(lens.panel).toContainText("Only partly int8");
  await lens.button("Float islands (1 op)").click();
  await expect(lens.panel).toContainText(/In @inner: 1 float op.*dequantize is followed by quantize across call.*Hybrid ops.*op 4 fully_connected/s);
  await lens.button("op 3 sin").click();
  await expect(page.getByLabel("Function")).toHaveValue(/@inner/);
});

test("fp16 and sparse weights are quantized from the file alone", async ({ lens }, { outputDir }) => {
  const { file, read } = awkwardModel(outputDir);
  await quantizing(lens, file);
  const { ops, error } = read(await lens.download("Download the model"));
  expect(ops).toEqual(["FULLY_CONNECTED v12", "FULLY_CONNECTED v12"]);
  expect(error).toBeLessThan(0.1);
});

test("an int8 download runs in LiteRT, with its signature, metadata and labels", async ({ lens }, { outputDir }) => {
  const { file, read } = awkwardModel(outputDir);
  await quantizing(lens, file);
  await expect(lens.panel).toContainText("The metadata and labels.txt are kept");
  await lens.tab("Accuracy");
  await lens.pick(npy("features.npy", [32, 64], spread), "Add samples");
  await lens.button("Find the worst layer").click();
  const found = read(await lens.download("Download the quantized model"));
  expect(found).toMatchObject({ labels: "cat\ndog\n", metadata: expect.arrayContaining(["author"]) });
  expect(found.ops).toEqual(["QUANTIZE v1", "FULLY_CONNECTED v4", "FULLY_CONNECTED v4", "DEQUANTIZE v2"]);
  expect(found.error).toBeLessThan(0.2);
  await lens.button("Open it here").click();
  await expect(lens.panel).toContainText("Fully int8");
  await lens.tab("Findings");
  await expect(lens.panel).toContainText("No findings");
});

test("a real sparse fp16 model is quantized", async ({ lens }) => {
  test.skip(!hasCorpus, "there is no ../shared/corpus");
  await quantizing(lens, `${CORPUS}/tflite/real/face_detection_full_range_sparse.tflite`);
  await expect(lens.panel).toContainText("Float weights (91)");
  await expect(lens.panel).toContainText("Quantizing makes the sparse weights dense");
  await lens.open(made("result.tflite", await lens.download("Download the model")));
  await lens.tab("Findings");
  await expect(lens.panel).toContainText("int8 weights in 91 of 160 ops");
});
