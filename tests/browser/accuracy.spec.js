import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { CNN, expect, made, npy, sample, spread, test } from "./lens.js";

const OUTLIER = sample("shapes-outlier.tflite");
const IMAGES = sample("shapes-images.npy");

const DETECTOR = made("detector.mlir", `
func.func @main(%boxes: tensor<1x4xf32>, %logits: tensor<1x4xf32>) -> tensor<1x8xf32> {
  %0 = "tfl.logistic"(%logits) : (tensor<1x4xf32>) -> tensor<1x4xf32> loc("scores")
  %1 = "tfl.concatenation"(%boxes, %0) {axis = 1 : i32, fused_activation_function = "NONE"} : (tensor<1x4xf32>, tensor<1x4xf32>) -> tensor<1x8xf32> loc("detections")
  return %1 : tensor<1x8xf32>
}`);

const NORM = made("norm.mlir", `
func.func @main(%x: tensor<1x256xf32>) -> tensor<1x256xf32> {
  %axis = "tfl.pseudo_const"() {value = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
  %0 = "tfl.sum"(%x, %axis) {keep_dims = true} : (tensor<1x256xf32>, tensor<1xi32>) -> tensor<1x1xf32> loc("total")
  %1 = "tfl.div"(%x, %0) {fused_activation_function = "NONE"} : (tensor<1x256xf32>, tensor<1x1xf32>) -> tensor<1x256xf32> loc("shares")
  return %1 : tensor<1x256xf32>
}`);

async function diagnoseSample(lens) {
  await lens.open(OUTLIER);
  await lens.tab("Accuracy");
  await lens.button("Run on the sample images").click();
  await expect(lens.panel).toContainText("the output is ruined, and stem/conv is the problem");
}

async function addSamples(lens, model, files) {
  await lens.open(model);
  await lens.tab("Accuracy");
  await lens.pick(files, "Add samples");
}

test("three clicks find the layer, fix it, and give the file that the shown command gives", async ({ lens, page }, info) => {
  await diagnoseSample(lens);
  await expect(lens.panel).toContainText("Channel 5 of its result is an outlier");
  const ranking = page.getByRole("table", { name: "Layers" }).locator("tbody tr");
  await expect(ranking.first()).toContainText("op 0 conv_2d");
  await expect(ranking.first()).toHaveClass(/selected/);
  await expect(lens.panel).toContainText("Or keep stem/conv and down/conv in float");
  await lens.button("Fix: equalize").click();
  await expect(lens.panel).toContainText(/Fixed\..*Top-1\s*32\/32.*Before\s*-0.6\sdB, 12\/32/s);
  const fixed = await lens.download("Download the fixed model");

  await lens.panel.getByText("The same from the command line").click();
  const [, ...words] = (await lens.panel.getByText(/^litelens quantize/).textContent()).split(" ");
  const cwd = info.outputPath();
  mkdirSync(cwd, { recursive: true });
  for (const name of ["shapes-outlier.tflite", "shapes-images.npy"]) copyFileSync(sample(name), `${cwd}/${name}`);
  execFileSync(resolve("target/debug/litelens"), words, { cwd });
  const repeated = readFileSync(`${cwd}/${words.at(-1)}`);
  // Sums are rounded in another order in the browser, which can change a scale's last digit.
  expect(repeated.length).toBe(fixed.length);
  expect(fixed.filter((byte, at) => byte !== repeated[at]).length).toBeLessThan(fixed.length / 20);

  await lens.button("Undo").click();
  await expect(lens.panel).toContainText("The settings have changed");
  await expect(page.getByRole("button", { name: /^Download the/ })).toHaveCount(0);
});

test("the graph takes the ranking's colours, and a layer's histograms follow its range", async ({ lens, page }) => {
  await diagnoseSample(lens);
  const plain = await lens.picture();
  await lens.button("Colour by recovery").click();
  await expect(page.locator(".legend")).toContainText("Recovery");
  await expect.poll(() => lens.picture()).not.toBe(plain);

  await lens.button("op 1 conv_2d").click();
  await expect(lens.panel).toContainText("0% clipped");
  await lens.panel.getByLabel("Range to").fill("1");
  await expect(lens.panel).toContainText(/Range\s*0 to 1, in 8 bits\s*Rounding\s*about .* [1-9][\d.]*% clipped/);
  await lens.button("Use this range").click();
  await expect(lens.panel).toContainText("Fixes: give down/conv the range 0 to 1");
});

test("scores that share a scale with boxes are flagged, and kept float in one click", async ({ lens }) => {
  const files = [npy("logits.npy", [16, 4], (at) => 8 * spread(at) - 4), npy("boxes.npy", [16, 4], (at) => 640 * spread(at + 3))];
  await addSamples(lens, DETECTOR, files);
  await lens.button("Find the worst layer").click();
  await expect(lens.panel).toContainText(/detections is the problem.*gives all of its operands one scale/s);
  const broken = await lens.download("Download the quantized model");
  await lens.button("Fix: keep 1 op float").click();
  await expect(lens.panel).toContainText("Fixed.");

  // The int8 file shows it too, with no samples.
  await lens.open(made("int8.tflite", broken));
  await expect(lens.panel.locator(".error")).toContainText("concatenation");
  await lens.button(/^Values lost in a shared scale/).click();
  await expect(lens.button(/^op \d+ concatenation/)).toBeVisible();
});

test("the first op that overflows fp16 is named, and scaled down", async ({ lens }) => {
  await addSamples(lens, NORM, npy("x.npy", [4, 256], (at) => 1000 * spread(at)));
  await lens.button("Find the worst layer").click();
  await expect(lens.panel).toContainText(/On a GPU, though, it overflows fp16.*op 1 sum total.*past 65504/s);
  await lens.button("Make an fp16 model instead").click();
  await expect(lens.panel).toContainText(/total is the problem.*past 65504/s);
  await lens.button("Fix: scale it down").click();
  await expect(lens.panel).toContainText("Fixed.");
});

test("samples go to inputs by name, and never by position", async ({ lens }) => {
  const [small, large] = [spread, (at) => 640 * spread(at)];
  await addSamples(lens, DETECTOR, [npy("a.npy", [4, 4], large), npy("b.npy", [4, 4], small)]);
  await expect(lens.panel.locator(".error")).toContainText("boxes");
  await lens.pick([npy("logits.npy", [4, 4], small), npy("boxes.npy", [4, 4], large)], "Change samples");
  await expect(lens.panel).toContainText(/boxes\s*boxes.npy;.* 0 to 6\d\d.*logits\s*logits.npy;.* 0 to 0\.9/s);
});

test("samples show their range, and mistakes in them are named", async ({ lens }) => {
  await addSamples(lens, CNN, npy("wrong.npy", [2, 32, 32, 3], spread));
  await expect(lens.panel).toContainText("image has the shape 1×24×24×1, but wrong.npy has the shape 2×32×32×3");
  await lens.pick([IMAGES, sample("shapes-labels.npy")], "Change samples");
  await expect(lens.panel).toContainText("32, with labels");
  await expect(lens.panel).toContainText("as given; values from 0 to 1");
  await lens.panel.getByLabel("Std").fill("255");
  await lens.panel.getByLabel("Std").press("Enter");
  await expect(lens.panel).toContainText(/\/ 255; values from 0 to 0.00392.*may be normalised twice/s);
  expect((await lens.download("Download this model's outputs")).includes("head/scores.npy")).toBe(true);
});

test("a search shows what its recipe costs before it is used", async ({ lens }) => {
  await diagnoseSample(lens);
  await lens.panel.getByLabel("Goal in dB").fill("55");
  await lens.panel.getByLabel("Goal in dB").press("Enter");
  await lens.button("Find the cheapest recipe").click();
  await expect(lens.panel).toContainText(/reach 55 dB is to equalize .* in int16.*Top-1.*Size.*ops on the GPU/s);
  await lens.button("Use this recipe").click();
  await expect(lens.panel).toContainText(/Fixed\..*Signal to noise\s*(5[5-9]|[6-9]\d)\./s);
});

test("a quantized model asks for its float model, is compared with it, and is made anew", async ({ lens }) => {
  await diagnoseSample(lens);
  await addSamples(lens, made("theirs.tflite", await lens.download("Download the quantized model")), IMAGES);
  await lens.pick(OUTLIER, "Open its float model");
  await expect(lens.panel).toContainText("Comparing with theirs.tflite");
  await lens.button("Find the worst layer").click();
  await expect(lens.panel).toContainText(/quantized model's output is ruined, and stem\/conv is the problem.*8 by name/s);
  await lens.button("Quantize it here to fix it").click();
  await lens.button("Fix: equalize").click();
  await expect(lens.panel).toContainText("Fixed.");
});

test("an edit that stops a run says so", async ({ lens, page }) => {
  await addSamples(lens, CNN, npy("many.npy", [20_000, 24, 24, 1], spread));
  await lens.button("MLIR").click();
  await page.locator(".cm-content").focus();
  await lens.button("Find the worst layer").click();
  await page.locator(".cm-content").press("Space");
  await expect(page.locator(".notice")).toContainText(["Your edit stopped the work"]);
});

test("a long run can be cancelled, and started again", async ({ lens, page }) => {
  await addSamples(lens, CNN, npy("many.npy", [20_000, 24, 24, 1], spread));
  await lens.button("Find the worst layer").click();
  await expect(page.locator(".busy")).toContainText("Calibrating");
  await lens.button("Cancel").click();
  await expect(page.locator(".busy")).toHaveCount(0);
  await lens.pick(IMAGES, "Change samples");
  await lens.button("Find the worst layer").click();
  await expect(lens.panel).toContainText("No layer needs a fix");
});

test("a table of labels can be added with its files, and a missing row is named", async ({ lens }) => {
  const images = ["a", "b"].map((name) => npy(`${name}.npy`, [1, 24, 24, 1], spread));
  await addSamples(lens, CNN, [...images, made("train.csv", "file,label\nphotos/b.npy,1\nphotos/a.npy,0\n")]);
  await expect(lens.panel).toContainText("2, with labels");
  await lens.pick(made("test.csv", "b.npy,1\n"), "Add labels");
  await expect(lens.panel.locator(".error")).toContainText("test.csv: no row names a.npy");
});
