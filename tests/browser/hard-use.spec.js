import { readFileSync } from "node:fs";
import { CNN, expect, layered, sample, test } from "./lens.js";

/** The objects of a class that the page keeps alive, summed by `measure`. */
async function alive(session, name, measure) {
  const { result } = await session.send("Runtime.evaluate", { expression: `${name}.prototype` });
  const { objects } = await session.send("Runtime.queryObjects", { prototypeObjectId: result.objectId, objectGroup: "alive" });
  const functionDeclaration = `function () { return this.filter((object) => object.constructor.prototype !== object).map(${measure}).reduce((a, b) => a + b, 0); }`;
  const sum = await session.send("Runtime.callFunctionOn", { objectId: objects.objectId, functionDeclaration });
  await session.send("Runtime.releaseObjectGroup", { objectGroup: "alive" });
  return sum.result.value;
}

test("fifty models in a row leave nothing behind", async ({ lens, page, context }, info) => {
  const session = await context.newCDPSession(page);
  const models = [CNN, layered(45), sample("tac-placement.mlir"), sample("quantized-lstm.tflite"), sample("executor-loop.mlir")];
  const afterOpening = async (rounds) => {
    for (const model of Array(rounds).fill(models).flat()) {
      await lens.open(model);
      await expect(lens.panel).toContainText("Op counts");
      await lens.select(1);
      await expect(lens.title).toContainText("op 1");
      // This starts a compute worker.
      if (model === CNN) await lens.tab("Quantize");
    }
    await expect.poll(() => page.workers().length).toBe(1);
    await session.send("HeapProfiler.collectGarbage");
    const [{ usedSize, backingStorageSize }, { nodes, jsEventListeners }] = [await session.send("Runtime.getHeapUsage"), await session.send("Memory.getDOMCounters")];
    const [wasm, files] = [await alive(session, "WebAssembly.Memory", (memory) => memory.buffer.byteLength), await alive(session, "File", () => 1)];
    return { heap: usedSize + backingStorageSize, wasm, files, nodes, listeners: jsEventListeners };
  };
  const early = await afterOpening(2);
  await afterOpening(8);
  // A panel that has just been replaced can outlive one collection.
  await expect(async () => {
    const late = await afterOpening(0);
    info.annotations.push({ type: "after 10 and 50 models", description: JSON.stringify([early, late]) });
    for (const [name, most] of Object.entries({ heap: 1e6, wasm: 2e5, files: 2, nodes: 50, listeners: 10 })) {
      expect(early[name], name).toBeGreaterThan(0);
      expect(late[name] - early[name], name).toBeLessThan(most);
    }
  }).toPass({ timeout: 10_000 });
});

test("after controls are thrown about, the page shows what their last values alone give", async ({ lens, page }) => {
  const [bits, clip, target] = [page.getByRole("slider", { name: "Bits" }), page.getByRole("slider", { name: "Clip at" }), page.getByLabel("Target")];
  const shown = async () => [await page.locator(".readings").textContent(), await bits.inputValue(), await clip.inputValue(), await lens.legend()];
  const start = async () => {
    await lens.open(CNN);
    await lens.clickOp(2);
  };
  await start();
  const before = await page.locator(".readings").textContent();
  // All in one task, so that no answer comes between two changes.
  const throwAbout = (control, event, last) =>
    control.evaluate((control, [event, last]) => {
      const choices = control.options ? [...control.options].map((option) => option.value) : [control.min, control.max, last];
      for (const value of [...Array(40).fill(choices).flat(), control.options ? choices[last] : last]) {
        control.value = value;
        control.dispatchEvent(new Event(event, { bubbles: true }));
      }
    }, [event, last]);
  await throwAbout(bits, "input", "5");
  await throwAbout(target, "change", 3);
  await throwAbout(clip, "input", "700");
  await expect.poll(() => lens.legend()).toEqual({ CPU: 8, f32: 8 });
  await expect(page.locator(".readings > div", { hasText: "Clipped" })).not.toContainText(/^Clipped0(\.0*)? ?%/);
  const wild = await shown();
  expect([wild[0] === before, wild[1], wild[2]]).toEqual([false, "5", "700"]);
  await start();
  await bits.fill("5");
  await clip.fill("700");
  await expect.poll(shown).toEqual(wild);
});

test("a damaged link opens what it can", async ({ lens, page }) => {
  const odd = ["-1", "0", "99999", "2147483647", "1e99", "x", "", "1_1_1", "2147483647_-2147483648_2147483647", "%", "%00"];
  const keys = ["model", "function", "op", "color", "group", "open", "toggled", "panel", "camera", "search", "set.target", "set.profile", "set.recipe", "set.placement.pins", "set."];
  for (const [round, value] of odd.entries()) {
    const panel = ["op", "placement", "quantize", "accuracy"][round % 4];
    const fields = keys.map((key) => `${key}=${key === "panel" ? panel : value}`);
    await page.goto(`./#v=1&sample=${round % 2 ? "gpu-blocker.mlir" : "shapes-cnn.tflite"}&table=1&${fields.join("&")}`);
    await expect.poll(() => lens.legend()).toHaveProperty("f32", round % 2 ? 6 : 8);
    await lens.isReady();
    await lens.tab("Model");
    await expect(lens.panel).toContainText("Op counts");
    await expect(page.getByRole("alert")).toHaveCount(0);
  }
});

test("what replaces a link's download gets its own settings, not that link's", async ({ lens, page }) => {
  await page.route("**/never.tflite", () => {});
  const text = encodeURIComponent('func.func @main(%0: tensor<4xf32>) {\n%1 = "tfl.abs"(%0) : (tensor<4xf32>) -> tensor<4xf32>\nreturn\n}');
  const replacements = [
    [() => lens.button(/^Trained CNN/).click(), { GPU: 8, f32: 8 }],
    [() => page.evaluate((text) => (location.hash = `v=1&text=${text}&set.target=nnapi`), text), { NNAPI: 1, f32: 1 }],
  ];
  for (const [replace, legend] of replacements) {
    await page.goto("about:blank");
    await page.goto("./#v=1&src=never.tflite&set.target=xnnpack");
    await expect(page.getByText("Downloading never.tflite")).toBeVisible();
    await replace();
    await expect.poll(() => lens.legend()).toEqual(legend);
  }
});

test("a link for the open model can be undone", async ({ lens, page }) => {
  await lens.button(/^Trained CNN/).click();
  await lens.tab("Quantize");
  await page.getByLabel("Scheme").selectOption("fp16");
  await page.goto("./#v=1&sample=shapes-cnn.tflite&camera=0_0_1000000&panel=quantize&set.preset=weight-only-int8");
  await expect(page.getByLabel("Scheme")).toHaveValue("weight-only int8");
  await lens.button("Undo").click();
  await expect(page.getByLabel("Scheme")).toHaveValue("fp16");
});

test("settings survive undo, a link, and a look at the model that they make", async ({ lens, page }) => {
  await lens.button(/^Trained CNN/).click();
  await page.getByLabel("Target").selectOption("XNNPACK");
  await lens.tab("Quantize");
  const scheme = page.getByLabel("Scheme");
  await scheme.selectOption("fp16");
  await lens.button("Undo").click();
  await expect(scheme).toHaveValue("dynamic int8");
  await scheme.selectOption("fp16");
  await lens.button("Open it here").click();
  await expect.poll(() => lens.legend()).toHaveProperty(["f16 weights"]);
  await lens.button(/^shapes-cnn.tflite/).click();
  await expect(scheme).toHaveValue("fp16");
  await lens.button("Link").click();
  const link = await page.getByLabel("Link").inputValue();
  expect(new URL(page.url()).hash).toBe("#v=1&sample=shapes-cnn.tflite&set.target=xnnpack");
  await page.goto("about:blank");
  await page.goto(link);
  await expect(scheme).toHaveValue("fp16");
  expect(await lens.legend()).toEqual({ XNNPACK: 8, f32: 8 });
});

test("opening, quantizing and exporting asks only for LiteLens's own files", async ({ lens, context, baseURL }) => {
  const requests = [];
  context.on("request", (request) => requests.push(request));
  await lens.open(CNN);
  await lens.tab("Quantize");
  expect((await lens.download("Download the model")).length).toBeLessThan(readFileSync(CNN).length / 2);
  const isOwnFile = (request) => request.method() === "GET" && new RegExp(`^(blob:)?${baseURL}[\\w./-]*$`).test(request.url());
  expect(requests.length).toBeGreaterThan(4);
  expect(requests.filter((request) => !isOwnFile(request)).map((request) => request.url())).toEqual([]);
});
