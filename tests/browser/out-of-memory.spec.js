import { deflateRawSync } from "node:zlib";
import config from "../../playwright.config.js";
import { CNN, expect, layered, made, sample, test } from "./lens.js";

// Each WebAssembly memory stops at 52 MB.
const { launchOptions } = config.use;
test.use({ launchOptions: { ...launchOptions, args: [...launchOptions.args, "--js-flags=--wasm-max-mem-pages=800"] } });

const RECIPE = made("recipe.json", JSON.stringify([{ regex: ".*", operation: "*", algorithm_key: "float_casting", op_config: { weight_tensor_config: { num_bits: 16, dtype: "FLOAT" } } }]));

/** A zip whose one member is this many zeros. */
function zeros(size) {
  const data = deflateRawSync(Buffer.alloc(size));
  const words = (...numbers) => Buffer.from(Uint32Array.from(numbers).buffer);
  const shared = Buffer.concat([Buffer.from([20, 0, 0, 0, 8, 0]), words(0, 0, data.length, size, 1)]);
  const file = Buffer.concat([Buffer.from("PK\x03\x04"), shared, Buffer.from("x"), data]);
  const directory = Buffer.concat([Buffer.from("PK\x01\x02\x14\0"), shared, Buffer.alloc(14), Buffer.from("x")]);
  return made("zeros.npz", Buffer.concat([file, directory, Buffer.from("PK\x05\x06"), words(0, 0x10001, directory.length, file.length), Buffer.alloc(2)]));
}

async function expectReport(lens) {
  await expect(lens.page.getByRole("alert")).toContainText("ran out of memory");
  await lens.button("Dismiss").click();
}

async function expectNextFileOpens(lens) {
  lens.page.once("dialog", (dialog) => dialog.accept());
  await lens.open(sample("tac-placement.mlir"));
  await lens.tab("Model");
  await expect(lens.panel).toContainText("Op counts");
  expect(await lens.legend()).toHaveProperty("GPU", 6);
}

test("a worker that runs out of memory costs neither the recipe nor the edits", async ({ lens, page }) => {
  await lens.open(CNN);
  await lens.button("MLIR").click();
  await page.getByLabel("MLIR text").click();
  await page.keyboard.press("Control+End");
  await page.keyboard.insertText('\nfunc.func @mine() { return }');
  await lens.tab("Quantize");
  await lens.pick(RECIPE, /^Load a recipe/);
  await expect(lens.panel).toContainText("A recipe of 1 rule");

  await test.step("opening", async () => {
    page.once("dialog", (dialog) => dialog.accept());
    await lens.open(layered(12_000), "error");
    await expectReport(lens);
  });
  await test.step("the view worker", async () => {
    await lens.tab("Accuracy");
    await lens.pick(zeros(100e6), "Add samples");
    await expectReport(lens);
  });
  await test.step("a compute worker", async () => {
    await lens.overlay(/^Compare/, layered(12_000));
    await expectReport(lens);
  });
  await lens.tab("Quantize");
  await expect(lens.panel).toContainText("A recipe of 1 rule");
  await expect(page.getByLabel("MLIR text")).toContainText("@mine");
  expect((await lens.download("Export", "Model as .mlir")).toString()).toContain("@mine");
  await test.step("the samples that did not fit can be replaced", async () => {
    await lens.tab("Accuracy");
    await expect(lens.button(/^(Add|Change) samples/)).toBeVisible();
  });
  await expectNextFileOpens(lens);
});

test("an edit that does not fit is reported once, and can be taken back", async ({ lens, page }) => {
  await lens.open(sample("gpu-blocker.mlir"));
  await lens.button("MLIR").click();
  let started = 0;
  page.on("worker", () => (started += 1));
  await page.getByLabel("MLIR text").click();
  await page.keyboard.press("Control+End");
  const pasted = `\nfunc.func @many() {\n${'"a.b"() : () -> ()\n'.repeat(300_000)}}`;
  await page.getByLabel("MLIR text").evaluate((editor, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    editor.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
  }, pasted);
  await expect(page.getByRole("alert")).toContainText("ran out of memory");
  // A worker that is given the same text fails again, and that must not go on for ever.
  await page.waitForTimeout(5000);
  expect(started).toBeLessThan(4);
  await page.keyboard.press("Control+z");
  await page.keyboard.insertText("\nfunc.func @mine() { return }");
  await expect(page.getByLabel("Function")).toContainText("@mine");
  await expectNextFileOpens(lens);
});
