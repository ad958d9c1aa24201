import { readFileSync, readdirSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { CNN, CORPUS, expect, hasCorpus, layered, made, sample, test } from "./lens.js";

test("a dropped TAC file shows its own devices and types", async ({ lens, page }) => {
  await lens.drop(sample("tac-placement.mlir"));
  expect(await lens.legend()).toMatchObject({ GPU: 6, CPU: 4, f32: 5, int8: 2, "hybrid int8": 1 });
  expect([await lens.hue(2), await lens.hue(7)]).toEqual(["blue", "orange"]);
  const before = await lens.bounds(7);
  await page.getByLabel("Colour").selectOption("Inference type");
  await expect.poll(() => lens.hue(7)).toBe("green");
  expect(await lens.bounds(7)).toEqual(before);
});

test("an op left on the CPU says why", async ({ lens }) => {
  await lens.button(/^GPU blocker/).click();
  await expect(lens.panel).toContainText("3 of 6 ops would run on the GPU");
  await lens.clickOp(7);
  await expect(lens.panel).toContainText("beta is 2; the GPU takes only 1");
  expect([await lens.hue(6), await lens.hue(7), await lens.hue(8)]).toEqual(["blue", "orange", "orange"]);
  await lens.clickOp(8);
  await expect(lens.panel).toContainText("supported, but op 7 (softmax) cuts it off");
});

test("a file of another dialect opens coloured by inference type", async ({ lens, page }) => {
  await lens.open(sample("quantized-stablehlo.mlir"));
  await expect(page.getByLabel("Colour")).toHaveValue("Inference type");
  expect(await lens.legend()).toMatchObject({ UNPLACED: 9, int8: 1, "hybrid int8": 1 });
  expect([await lens.hue(2), await lens.hue(4), await lens.hue(6)]).toEqual(["green", "blue", "pink"]);
});

test("every sample opens from the menu without a problem", async ({ lens, page }) => {
  const files = readdirSync("www/samples").filter((name) => !name.endsWith(".npy"));
  const opened = [];
  for (const index of files.keys()) {
    await lens.button("Samples").click();
    await page.locator(".items button").nth(index).click();
    await expect(page.locator(".file")).not.toHaveText(opened.at(-1) ?? "");
    await lens.tab("Model");
    await expect(lens.panel).toContainText("Op counts");
    await expect(lens.button(/^Problems/)).toBeHidden();
    opened.push(await page.locator(".file").textContent());
  }
  expect(opened.sort()).toEqual(files);
});

test("a file that is no model gets a message, and the open one stays", async ({ lens, page }) => {
  await lens.open(made("model.tflite", "<!DOCTYPE html>"), "error");
  await expect(page.getByRole("alert")).toContainText("Cannot open model.tflite: this is a web page");
  await lens.open(CNN);
  await lens.open(made("cut.tflite", readFileSync(CNN).subarray(0, 30_000)), "error");
  await expect(page.getByRole("alert")).toContainText("cut short");
  await lens.button("Dismiss").click();
  await lens.clickOp(2);
});

test("a broken line is placed, and the rest is drawn", async ({ lens }) => {
  await lens.open(made("model.mlir.txt", readFileSync(sample("gpu-blocker.mlir"), "utf8").replace("(%mixed)", "(%mixed")));
  await expect(lens.panel).toContainText("line 10, column 39");
  await expect(lens.panel).toContainText("expected , or ), found :");
  expect(await lens.hue(4)).toBe("blue");
});

test("at most 450 KB load before the first graph", async ({ lens, context, page }) => {
  const fetched = new Set();
  let isDrawn = false;
  // The rest is held back, so the graph cannot depend on it.
  await context.route(/(view|side|compute.*|editor)\.(wasm|js)$/, () => {});
  context.on("response", (response) => isDrawn || fetched.add(new URL(response.url()).pathname));
  await page.reload();
  await lens.open(CNN);
  isDrawn = true;
  const files = [...fetched].filter((path) => path.startsWith("/")).map((path) => `dist${path.replace(/\/$/, "/index.html")}`);
  expect(files.join()).toContain("ui.wasm");
  expect(files.reduce((sum, file) => sum + gzipSync(readFileSync(file), { level: 9 }).length, 0)).toBeLessThanOrEqual(450_000);
});

test("a model of 30,000 ops is drawn in groups, and answers a search and a panel", async ({ lens, page }) => {
  await lens.open(layered(3000));
  expect([await lens.legend(), await lens.bounds(0)]).toEqual([{ GPU: 29_995, CPU: 5, f32: 30_000 }, null]);
  await page.getByLabel("Search").fill("op:ceil");
  await expect(page.getByRole("status")).toHaveText("1 found");
  await lens.tab("Placement");
  await lens.button(/^op 29995 ceil/).click();
  await expect.poll(() => lens.bounds(29_995)).not.toBeNull();
});

test("the element loads bytes and URLs, and tells what happens", async ({ lens }) => {
  const log = await lens.element.evaluate(async (element) => {
    const log = [element.dataset.state];
    for (const type of ["ready", "error", "select"]) element.addEventListener(type, ({ detail }) => log.push(`${type} ${JSON.stringify(detail)}`));
    await element.load(await (await fetch("samples/shapes-cnn.tflite")).arrayBuffer());
    log.push(element.dataset.state);
    element.select(4);
    await new Promise((resolve) => element.addEventListener("select", resolve));
    await element.load("missing.tflite").catch((error) => log.push(error.message));
    return log.sort();
  });
  const missing = "Cannot open missing.tflite: the server answered 404, not found.";
  expect(log).toEqual([missing, "empty", `error {"message":"${missing}"}`, "ready", "ready null", 'select {"index":4,"name":"tfl.add"}']);
});

test("a second file replaces one that is loading, and loading can be cancelled", async ({ lens, page, context }) => {
  await page.locator("input[type=file]").setInputFiles(layered(5000));
  await lens.open(CNN);
  expect(await lens.legend()).toEqual({ GPU: 8, f32: 8 });
  await context.route("**/slow.tflite", () => {});
  await lens.element.evaluate((element) => element.setAttribute("src", "slow.tflite"));
  await expect(lens.element).toHaveAttribute("data-state", "loading");
  await lens.button("Cancel").click();
  await expect(lens.element).toHaveAttribute("data-state", "ready");
  await lens.clickOp(1);
});

test("every real model and every TAC file draws", async ({ lens, page }) => {
  test.skip(!hasCorpus, `there is no ${CORPUS}`);
  const facts = JSON.parse(readFileSync(`${CORPUS}/tflite/facts.json`));
  const models = Object.keys(facts).filter((name) => name.startsWith("real/"));
  const texts = readdirSync(`${CORPUS}/mlir/tac`, { recursive: true }).filter((name) => name.endsWith(".mlir"));
  expect([models.length, texts.length]).toEqual([29, 12]);
  const colours = () => lens.canvas.evaluate((canvas) => new Set(new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size);
  for (const name of models) {
    await lens.open(`${CORPUS}/tflite/${name}`);
    const { CPU = 0, GPU = 0 } = await lens.legend();
    expect([name, CPU + GPU]).toEqual([name, facts[name].operators[0]]);
    const counts = facts[name].operators.map((count) => new RegExp(`\\(${count} ops?\\)`));
    await expect(page.getByLabel("Function").locator("option")).toHaveText(counts.length > 1 ? counts : []);
    expect(await colours()).toBeGreaterThan(50);
  }
  for (const name of texts) {
    await lens.open(`${CORPUS}/mlir/tac/${name}`);
    expect(await colours()).toBeGreaterThan(50);
  }
});

test("the graph stays if the rest of LiteLens cannot be downloaded", async ({ lens, context, page }) => {
  await context.route("**/view.wasm", (route) => route.abort());
  await lens.open(CNN);
  await expect(page.getByRole("alert")).toContainText("Only the graph can be shown");
  expect(await lens.hue(1)).toBe("blue");
  await context.unroute("**/view.wasm");
  await lens.open(CNN);
  await lens.clickOp(1);
});

test("the deepest allowed nesting opens, and deeper is refused", async ({ lens }) => {
  const nested = (depth) => made("deep.mlir", `${'"my.op"() ({\n'.repeat(depth)}%0 = "my.op"() : () -> f32\n${"}) : () -> ()\n".repeat(depth)}`);
  await lens.open(nested(98));
  await expect(lens.panel).toContainText("Ops99");
  await lens.open(nested(5000));
  await expect(lens.panel).toContainText("more than 100 levels of nesting");
});

test("a large first model goes straight to the full worker", async ({ lens, page }) => {
  const { buffer } = layered(100);
  const requested = page.waitForRequest("**/view.wasm");
  let release;
  await page.context().route("**/view.wasm", async (route) => {
    await new Promise((resolve) => (release = resolve));
    await route.continue();
  });
  await page.locator("input[type=file]").setInputFiles(made("long.mlir", `${buffer}\n// ${"x".repeat(17e6)}`));
  await requested;
  await expect(lens.element).toHaveAttribute("data-state", "loading");
  await expect.poll(() => release).toBeDefined();
  release();
  await expect(lens.panel).toContainText("Ops1,000");
});
