import { readFileSync } from "node:fs";
import { CNN, expect, layered, made, sample, test } from "./lens.js";

const BLOCKER = sample("gpu-blocker.mlir");

/** Selects the first `from` in the editor with its own search, and types over it. */
async function retype(page, from, to) {
  await page.locator(".cm-content").press("Control+f");
  await page.locator(".cm-search [name=search]").pressSequentially(from);
  await page.keyboard.press("Enter");
  await page.keyboard.press("Escape");
  await page.keyboard.type(to);
}

test("the graph follows the text and keeps the view; errors show in place", async ({ lens, page }) => {
  await lens.open(BLOCKER);
  await lens.button("MLIR").click();
  await expect(page.locator(".tok-keyword").first()).toHaveText("func.func");
  await lens.button("Zoom out").click();
  const before = await lens.bounds(6);
  await retype(page, "beta = 2.0", "beta = 1.0");
  await expect.poll(() => lens.legend()).toEqual({ GPU: 6, f32: 6 });
  expect(await lens.bounds(6)).toEqual(before);
  await page.keyboard.type(" oops");
  await expect(page.locator(".cm-lintRange-error")).toHaveText("oops");
  expect(await lens.bounds(9)).not.toBeNull();
  for (let undone = 0; undone < 3; undone++) await page.keyboard.press("Control+z");
  await expect.poll(() => lens.legend()).toMatchObject({ CPU: 3 });
});

test("a node selects its line, and a line its node", async ({ lens, page }) => {
  for (const [file, op, other] of [[BLOCKER, 7, 5], [CNN, 4, 5]]) {
    await lens.open(file);
    if (file === BLOCKER) await lens.button("MLIR").click();
    await expect(page.locator(".cm-content")).toContainText(file === CNN ? "elided_0" : "hard_swish");
    await lens.clickOp(op);
    await expect(page.locator(".cm-activeLine")).toContainText(file === CNN ? "tfl.add" : "tfl.softmax");
    await page.locator(".cm-line", { hasText: file === CNN ? "tfl.mean" : "depthwise" }).click({ position: { x: 60, y: 8 } });
    await expect(lens.title).toContainText(`op ${other}`);
  }
});

test("an edited .tflite exports with the weights that the view leaves out", async ({ lens, page }) => {
  await lens.open(CNN);
  const before = await lens.download("Export", "Model as .tflite");
  await lens.button("MLIR").click();
  await retype(page, "beta = 1.0", "beta = 2.0");
  await expect.poll(() => lens.legend()).toMatchObject({ CPU: 1 });
  const after = await lens.download("Export", "Model as .tflite");
  // 1.0 is 0x3F800000 and 2.0 is 0x40000000.
  expect([after.length, after.filter((byte, at) => byte !== before[at]).length]).toEqual([before.length, 2]);
});

test("edits are not dropped without asking", async ({ lens, page }) => {
  await lens.open(BLOCKER);
  await lens.button("MLIR").click();
  await retype(page, "beta = 2.0", "beta = 1.0");
  page.once("dialog", (dialog) => dialog.dismiss());
  await lens.open(CNN);
  await expect(page.locator(".cm-content")).toContainText("beta = 1.0");
  const leaving = page.waitForEvent("dialog");
  await page.evaluate(() => setTimeout(() => location.reload()));
  expect((await leaving).type()).toBe("beforeunload");
  await (await leaving).dismiss();
  page.once("dialog", (dialog) => dialog.accept());
  await lens.open(CNN);
  await expect(page.locator(".file")).toHaveText("shapes-cnn.tflite");
});

test("pasted ops open", async ({ lens, page }) => {
  await page.evaluate(() => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", '```mlir\n%1 = "tfl.tanh"(%0) : (tensor<4xf32>) -> tensor<4xf32>\n```');
    document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
  });
  await expect(lens.panel).toContainText("%0 is not defined, so it is shown as an input");
  expect(await lens.legend()).toEqual({ GPU: 1, f32: 1 });
});

test("a link carries the view and a small text, but the address bar no text", async ({ lens, page }) => {
  await lens.open(made("mine.mlir", readFileSync(BLOCKER)));
  await page.getByLabel("Colour").selectOption("Work (MACs)");
  await lens.clickOp(5);
  await lens.button("Zoom in").click();
  const before = await lens.bounds(5);
  await lens.button("Link").click();
  const link = await page.getByLabel("Link").inputValue();
  expect(page.url()).not.toMatch(/mine|softmax/);
  await page.goto("about:blank");
  await page.goto(link);
  await expect(lens.title).toHaveText("tfl.depthwise_conv_2dop 5");
  await expect(page.getByLabel("Colour")).toHaveValue("Work (MACs)");
  const after = await lens.bounds(5);
  expect(Math.max(...["x", "y", "width"].map((side) => Math.abs(after[side] - before[side])))).toBeLessThan(2);
});

test("a version 1 link opens whole", async ({ lens, page }) => {
  await page.goto("./#v=1&sample=shapes-cnn.tflite&color=size&group=scope&open=0&toggled=13&op=3&source=1&table=1&search=conv");
  await expect(lens.title).toContainText("op 3");
  await expect(page.getByLabel("Colour")).toHaveValue("Weight size");
  await expect(page.getByLabel("Group", { exact: true })).toHaveValue("Name scope");
  await expect(page.getByRole("row")).toHaveCount(5);
  await expect(page.locator(".cm-activeLine")).toContainText("block/conv_b");
  await expect.poll(() => lens.bounds(3)).not.toBeNull();
});

/** Whether leaving the page would ask first. */
const isUnsaved = (page) => page.evaluate(() => !dispatchEvent(new Event("beforeunload", { cancelable: true })));

test("an edited text is saved as it was typed, errors and comments too", async ({ lens, page }) => {
  await lens.open(BLOCKER);
  await lens.button("MLIR").click();
  await retype(page, "beta = 2.0", "oops // mine");
  await expect.poll(() => isUnsaved(page)).toBe(true);
  expect((await lens.download("Export", "Model as .mlir")).toString()).toContain("oops // mine");
  expect(await isUnsaved(page)).toBe(false);
});

test("the way back to the source asks before it drops edits", async ({ lens, page }) => {
  await lens.open(CNN);
  await lens.tab("Quantize");
  await lens.button("Open it here").click();
  await expect(page.locator(".file")).toContainText("dynamic-int8");
  await lens.button("MLIR").click();
  await retype(page, '"RELU"', '"RELU6"');
  const asked = new Promise((resolve) => page.once("dialog", (dialog) => dialog.dismiss().then(resolve)));
  await lens.button(/^shapes-cnn.tflite/).click();
  await asked;
  await expect(page.locator(".cm-content")).toContainText("RELU6");
});

test("saving the recipe does not pass for saving the profile", async ({ lens, page }) => {
  await lens.open(CNN);
  await lens.tab("Placement");
  await page.getByText("Edit the device profile").click();
  const editor = page.getByLabel("Profile as JSON");
  await editor.fill((await editor.inputValue()).replace("@beta = 1", "@beta <= 2"));
  await lens.tab("Quantize");
  await lens.download("Save the recipe");
  expect(await isUnsaved(page)).toBe(true);
  await lens.tab("Placement");
  await page.getByText("Edit the device profile").click();
  await lens.download("Save profile");
  expect(await isUnsaved(page)).toBe(false);
});

test("an edit keeps the open groups, and drops an overlay and the selection openly", async ({ lens, page }) => {
  await lens.open(layered(60));
  await lens.overlay(/^Colour by a CSV/, made("times.csv", "index,ms\n1,4.5\n"));
  await expect(page.getByLabel("Colour")).toHaveValue("ms");
  await lens.button("MLIR").click();
  await lens.select(25);
  await expect.poll(() => lens.bounds(26)).not.toBeNull();
  const cleared = lens.element.evaluate((element) => new Promise((resolve) => element.addEventListener("select", ({ detail }) => detail ?? resolve())));
  await page.locator(".cm-content").press("Control+End");
  await page.keyboard.press("ArrowLeft");
  await page.keyboard.press("ArrowUp");
  await page.keyboard.insertText('"my.last"() : () -> ()\n');
  await cleared;
  await expect.poll(() => lens.legend()).toMatchObject({ UNPLACED: 1 });
  expect([await lens.bounds(15), await lens.bounds(26)]).toEqual([null, expect.anything()]);
  await expect(page.locator(".legend h2")).toHaveCount(2);
});

test("a model with no ops leaves nothing of the last one", async ({ lens, page }) => {
  await lens.open(BLOCKER);
  await lens.button("Table").click();
  await expect(page.locator(".ops")).toContainText("softmax");
  await lens.button("MLIR").click();
  await page.locator(".cm-content").fill("");
  await expect(lens.panel).not.toContainText("GPU");
  await expect(page.locator(".ops")).not.toContainText("softmax");
});

test("a problem leads to its line, also before the editor is open", async ({ lens, page }) => {
  await lens.open(made("broken.mlir", readFileSync(BLOCKER, "utf8").replace("beta = 2.0", "beta = oops")));
  await lens.button(/^Error at line/).click();
  await expect(page.locator(".cm-activeLine")).toContainText("oops");
});

test("Back does not give one local file the view of another", async ({ lens, page }) => {
  await lens.open(CNN);
  await lens.select(1);
  await expect(page).toHaveURL(/op=1/);
  await lens.open(BLOCKER);
  await expect(page).not.toHaveURL(/op=1/);
  await page.goBack();
  await expect(page.locator(".notice")).toContainText("Open the model's file");
  await expect(lens.title).not.toContainText(["op 1"]);
});

test("a model from a data URL stays out of the address bar", async ({ lens, page }) => {
  await lens.element.evaluate((element, text) => element.load(`data:,${encodeURIComponent(text)}`), readFileSync(BLOCKER, "utf8"));
  await expect(page).toHaveURL(/#v=1$/);
});
