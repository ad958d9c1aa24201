import { readFileSync } from "node:fs";
import { CNN, expect, layered, sample, test } from "./lens.js";

/** Has every later worker fail, as one does when it is out of memory, while `window.isFull` is set. */
const failWorkers = (page) =>
  page.addInitScript(() => {
    const post = Worker.prototype.postMessage;
    // A message that is no array makes the worker's own code throw.
    Worker.prototype.postMessage = function (message) {
      const fails = window.isFull && Array.isArray(message);
      window.isFull &&= !fails;
      post.call(this, fails ? null : message);
    };
  });

test("fifty models in a row leave nothing behind", async ({ lens, page, context }) => {
  const session = await context.newCDPSession(page);
  const models = [CNN, layered(60), sample("tac-placement.mlir"), sample("quantized-lstm.tflite"), sample("executor-loop.mlir")];
  const afterOpening = async (rounds) => {
    for (const model of Array(rounds).fill(models).flat()) {
      await lens.open(model);
      await lens.select(1);
      await expect(lens.title).toContainText("op 1");
    }
    await expect.poll(() => page.workers().length).toBe(1);
    await session.send("HeapProfiler.collectGarbage");
    const [{ usedSize, backingStorageSize }, { nodes }] = [await session.send("Runtime.getHeapUsage"), await session.send("Memory.getDOMCounters")];
    return { bytes: usedSize + backingStorageSize, nodes };
  };
  const [early, late] = [await afterOpening(2), await afterOpening(8)];
  expect(late.bytes - early.bytes).toBeLessThan(1e6);
  expect(late.nodes - early.nodes).toBeLessThan(50);
});

test("when a worker fails, the page says so, keeps the recipe and opens the next file", async ({ lens, page }) => {
  await failWorkers(page);
  await page.reload();
  await lens.open(CNN);
  await lens.tab("Quantize");
  await page.getByLabel("Scheme").selectOption("fp16");
  await expect(lens.panel).toContainText("1.9× smaller");
  for (const fail of [() => lens.button("Download the model").click(), () => lens.select(2)]) {
    await page.evaluate(() => (window.isFull = true));
    await fail();
    await expect(page.getByRole("alert")).toContainText("ran out of memory");
    await lens.button("Dismiss").click();
  }
  await lens.tab("Quantize");
  await expect(page.getByLabel("Scheme")).toHaveValue("fp16");
  expect((await lens.download("Download the model")).length).toBeLessThan(readFileSync(CNN).length * 0.6);
  page.on("dialog", (dialog) => dialog.accept());
  await lens.open(sample("tac-placement.mlir"));
  await lens.tab("Model");
  await expect(lens.panel).toContainText("Op counts");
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
