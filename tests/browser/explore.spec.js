import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import AxeBuilder from "@axe-core/playwright";
import { CNN, expect, layered, made, sample, test } from "./lens.js";

const CALLS = made("calls.mlir", `
  func.func @main(%c: tensor<i1>, %x: f32) -> f32 {
    %0 = "tf.If"(%c, %x) {then_branch = @yes, else_branch = @no} : (tensor<i1>, f32) -> f32
    return %0 : f32
  }
  func.func @yes(%x: f32) -> f32 { %0 = arith.negf %x : f32  return %0 : f32 }
  func.func @no(%x: f32) -> f32 { return %x : f32 }
  // -----
  func.func @main(%x: f32) { "my.other"(%x) : (f32) -> ()  return }`);

test("dragging and the wheel pan, and a pinch zooms at the pointer", async ({ lens, page }) => {
  await lens.open(CNN);
  const start = await lens.bounds(1);
  await page.mouse.move(200, 300);
  await page.mouse.down();
  await page.mouse.move(260, 340, { steps: 4 });
  await page.mouse.up();
  await page.mouse.wheel(0, 100);
  await expect.poll(async () => Math.round((await lens.bounds(1)).y - start.y)).toBe(-60);
  const panned = await lens.bounds(1);
  expect(panned.x - start.x).toBeCloseTo(60);
  await page.mouse.move(panned.x, panned.y);
  await page.keyboard.down("Control");
  await page.mouse.wheel(0, -30);
  await expect.poll(async () => (await lens.bounds(1)).width / start.width).toBeGreaterThan(1.3);
  expect(Math.abs((await lens.bounds(1)).x - panned.x)).toBeLessThan(1);
});

test.describe("on a high-DPI touch screen", () => {
  test.use({ hasTouch: true, deviceScaleFactor: 2 });
  test("a tap selects and two fingers zoom", async ({ lens, page, context }) => {
    await lens.open(CNN);
    expect(await lens.canvas.evaluate((canvas) => canvas.width / canvas.clientWidth)).toBe(2);
    const start = await lens.bounds(1);
    await page.touchscreen.tap(start.x + 20, start.y + 8);
    await expect(lens.title).toContainText("op 1");
    const touch = await context.newCDPSession(page);
    for (const [type, gap] of [["touchStart", 50], ["touchMove", 75], ["touchMove", 100]]) {
      await touch.send("Input.dispatchTouchEvent", { type, touchPoints: [{ x: 300 - gap, y: 400, id: 0 }, { x: 300 + gap, y: 400, id: 1 }] });
    }
    await expect.poll(async () => (await lens.bounds(1)).width / start.width).toBeCloseTo(2, 1);
  });
});

test("a large graph opens grouped; groups open, close and undo", async ({ lens, page }) => {
  await lens.open(layered(100));
  expect(await lens.bounds(0)).toBeNull();
  await lens.canvas.press("ArrowDown");
  await expect(lens.title).toContainText("layer_");
  const first = 10 * Number((await lens.title.textContent()).replace("layer_", ""));
  await lens.canvas.press("Enter");
  await expect.poll(() => lens.bounds(first)).not.toBeNull();
  await page.keyboard.press("Control+z");
  await expect.poll(() => lens.bounds(first)).toBeNull();
  await lens.button("Expand all").click();
  await expect.poll(() => lens.bounds(999)).not.toBeNull();
  await page.getByLabel("Group", { exact: true }).selectOption("Partition");
  await expect.poll(() => lens.bounds(0)).toBeNull();
  await lens.canvas.press("ArrowDown");
  await expect(lens.title).toHaveText(/^(GPU|CPU|Input|Output)$/);
});

test("search finds an op inside a closed group, and the legend filters", async ({ lens, page }) => {
  await lens.open(layered(100));
  await lens.canvas.press("/");
  await page.keyboard.type("op:/^tfl.c/");
  await expect(page.getByRole("status")).toHaveText("1 found");
  await page.keyboard.press("Enter");
  await expect(lens.title).toHaveText("tfl.ceilop 995");
  await expect.poll(() => lens.hue(995)).toBe("orange");
  expect(await lens.hue(994)).toBe("grey");
  await lens.button(/^CPU/).click();
  await expect(page.getByRole("status")).toHaveText("5 found");
  await page.keyboard.press("Escape");
  await expect.poll(() => lens.hue(994)).toBe("blue");
});

test("the minimap jumps", async ({ lens, page }) => {
  await lens.open(layered(20));
  const minimap = page.locator(".minimap");
  await minimap.click({ position: { x: 36, y: (await minimap.boundingBox()).height - 2 } });
  await expect.poll(async () => (await lens.bounds(199)).y).toBeLessThan(900);
});

test("arrow keys walk the graph and highlight the edges", async ({ lens, page }) => {
  await lens.open(CNN);
  const plain = await lens.picture();
  await lens.clickOp(1);
  await page.keyboard.press("ArrowDown");
  await expect(lens.title).toContainText("op 2");
  await expect.poll(() => lens.picture()).not.toBe(plain);
  await lens.button("conv_2d (op 3)").press("Enter");
  await expect(lens.title).toContainText("op 3");
  await lens.canvas.press("Escape");
  await expect.poll(() => lens.picture()).toBe(plain);
});

test("calls are followed, with a breadcrumb and the back button", async ({ lens, page }) => {
  await lens.open(CALLS);
  const shown = page.getByLabel("Function");
  await lens.clickOp(0);
  await lens.button("Open then_branch @yes").click();
  await expect(shown).toHaveValue(/@yes/);
  await lens.button(/^@main/).click();
  await expect(shown).toHaveValue(/module 0: @main/);
  await shown.selectOption({ index: 3 });
  await expect(shown).toHaveValue(/module 1: @main/);
  await page.goBack();
  await page.goBack();
  await expect(shown).toHaveValue(/@yes/);
  await page.goForward();
  await expect(shown).toHaveValue(/module 0: @main/);
});

test("the summary, and the table that sorts and exports", async ({ lens, page }) => {
  await lens.open(CNN);
  for (const fact of ["Parameters13,277", "482 kMACs", "serving_default(image) → (scores)", "conv_2d4", "Tells drawings apart"]) {
    await expect(lens.panel).toContainText(fact);
  }
  await lens.button("Table").click();
  await lens.button(/^Weight bytes/).click();
  await expect(page.getByRole("row").nth(1)).toContainText("block/add");
  await lens.button(/^Weight bytes/).click();
  await expect(page.getByRole("row").nth(1)).toContainText("block/conv_a");
  const csv = (await lens.download("Export", "Op table as CSV")).toString().split("\n");
  expect(csv[1]).toBe("2,conv_2d,block/conv_a,GPU,f32,1×6×6×24 f32,186624,20832,");
  await page.getByRole("row").nth(1).getByRole("button").click();
  await expect(lens.title).toContainText("op 2");
});

test("a CSV colours the graph", async ({ lens, page }) => {
  await lens.open(CNN);
  await lens.overlay(/^Colour by a CSV/, made("times.csv", "name,ms\ndown/conv,4.5\nnowhere,1\n"));
  await expect(page.locator(".notice").last()).toContainText("1 row matched an op, and 1 did not, such as nowhere");
  await expect(page.getByLabel("Colour")).toHaveValue("ms");
  await expect.poll(async () => [await lens.hue(0), await lens.hue(1)]).toEqual(["grey", "orange"]);
});

test("two models are compared", async ({ lens }) => {
  const text = readFileSync(sample("gpu-blocker.mlir"), "utf8");
  await lens.open(made("new.mlir", text.replace("beta = 2.0", "beta = 1.0").replace("tfl.hard_swish", "tfl.tanh")));
  await lens.overlay(/^Compare/, sample("gpu-blocker.mlir"));
  await expect(lens.panel).toContainText("1 added, 1 removed, 3 changed");
  await expect(lens.panel).toContainText("softmaxCPU → GPU");
  await expect.poll(async () => [await lens.hue(5), await lens.hue(6), await lens.hue(7)]).toEqual(["grey", "green", "orange"]);
});

test("exports equal the CLI's files", async ({ lens }, { outputDir }) => {
  await lens.open(CNN);
  const cli = (command, ending) => {
    execFileSync("target/debug/litelens", [command, CNN, "-o", outputDir + ending]);
    return readFileSync(outputDir + ending);
  };
  const text = await lens.download("Export", "Model as .mlir");
  expect(text.equals(cli("convert", ".mlir"))).toBe(true);
  expect((await lens.download("Export", "Graph as SVG")).toString()).toBe(cli("render", ".svg").toString());
  const png = await lens.download("Export", "Graph as PNG");
  expect([png.toString("latin1", 1, 4), png.readUInt32BE(20) > 1400]).toEqual(["PNG", true]);
  await lens.open(made("model.mlir", text));
  expect((await lens.download("Export", "Model as .tflite")).equals(cli("convert", ".tflite"))).toBe(true);
});

test("an export that cannot be done says why, and a long one can be cancelled", async ({ lens, page }) => {
  await lens.open(sample("executor-loop.mlir"));
  await lens.button("Export").click();
  await lens.button("Model as .tflite").click();
  await expect(page.getByRole("alert")).toContainText(/line 4, column 3: tf_executor.graph: it has no TFLite form/);
  await lens.open(made("huge.mlir", "%0 = arith.constant dense<1.0> : tensor<9x1000000000xf32>"));
  await lens.button("Export").click();
  await lens.button("Model as .tflite").click();
  await expect(page.locator(".busy")).toContainText(/Writing huge.tflite: [\d.]+ MB so far/);
  await lens.button("Cancel").click();
  await expect(page.locator(".notice")).toHaveCount(0);
  await expect.poll(() => page.workers().length).toBe(1);
});

test("a bundle opens with a choice of its models", async ({ lens, page }, { outputDir }) => {
  execFileSync(process.env.PYTHON, ["-m", "zipfile", "-c", `${outputDir}.task`, CNN, sample("quantized-lstm.tflite")]);
  await lens.open(`${outputDir}.task`);
  await page.getByLabel("Model", { exact: true }).selectOption("quantized-lstm.tflite");
  await expect.poll(() => lens.legend()).toMatchObject({ CPU: 2, GPU: 4 });
});

test("names from a model stay text", async ({ lens, page }) => {
  const name = "<img src=x onerror=alert(1)>";
  await lens.open(made("x.mlir", `func.func @"${name}"() { %0 = "my.${name}"() {a = "${name}"} : () -> f32 loc("${name}")  return }`));
  await lens.button("Table").click();
  await lens.clickOp(0);
  await expect(lens.title).toContainText(name);
  await expect(page.locator("img")).toHaveCount(0);
});

for (const colorScheme of ["light", "dark"]) {
  test(`axe finds nothing serious in the ${colorScheme} theme`, async ({ lens, page }) => {
    await page.emulateMedia({ colorScheme });
    const check = async () => {
      const { violations } = await new AxeBuilder({ page }).analyze();
      const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
      expect(serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)).toEqual([]);
    };
    await check();
    await lens.open(sample("gpu-blocker.mlir"));
    await lens.clickOp(4);
    for (const name of ["MLIR", "Table", "Export"]) await lens.button(name).click();
    await expect(page.locator(".cm-content")).toBeVisible();
    await check();
    await page.keyboard.press("Escape");
    await lens.button("Placement").click();
    await check();
  });
}

test("each choice is one step of undo, from the keys too", async ({ lens, page }) => {
  await lens.open(CNN);
  await lens.overlay(/^Colour by a CSV/, made("gains.csv", "index,ms,gain\n0,1,-5\n1,1,5\n"));
  const colour = page.getByLabel("Colour", { exact: true });
  await expect(colour).toHaveValue("ms");
  await lens.tab("Quantize");
  await page.getByLabel("Scheme").selectOption("fp16");
  await colour.selectOption("gain");
  await expect(page.locator(".legend")).toContainText("gain-55");
  await page.getByLabel("Scheme").selectOption("weight-only int4");
  await page.getByLabel("Scheme").press("Control+z");
  await expect(page.getByLabel("Scheme")).toHaveValue("fp16");
  await expect(colour).toHaveValue("gain");
  // The button goes away, and must not take the keys with it.
  await lens.button("Dismiss").click();
  await page.keyboard.press("Control+z");
  await expect(page.locator(".legend")).toContainText("ms01");
});

test("Home and End show the graph's ends", async ({ lens }) => {
  await lens.open(layered(20));
  const { y, height } = await lens.canvas.boundingBox();
  await lens.canvas.press("End");
  await expect.poll(async () => y + height - (await lens.bounds(199)).y).toBeLessThan(height / 4);
  expect((await lens.bounds(199)).y).toBeLessThan(y + height);
  await lens.canvas.press("Home");
  await expect.poll(async () => (await lens.bounds(0)).y).toBeGreaterThan(y);
  expect((await lens.bounds(0)).y).toBeLessThan(y + height / 4);
});

test("the page goes on if the browser refuses to change its address", async ({ lens, page }) => {
  await lens.open(CNN);
  await page.evaluate(() => (history.replaceState = () => { delete history.replaceState; throw new DOMException("", "SecurityError"); }));
  await lens.select(1);
  await expect(page).toHaveURL(/op=1/);
  await lens.button("Table").click();
  await expect(page.locator(".ops")).toContainText("softmax");
});

test("a model and its samples can be dropped together", async ({ lens }) => {
  await lens.drop(sample("shapes-images.npy"), CNN);
  await expect(lens.panel).toContainText("shapes-images.npy");
});
