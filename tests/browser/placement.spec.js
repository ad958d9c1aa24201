import { CNN, expect, made, sample, test } from "./lens.js";

/** A chain of ops on a large tensor. Its `softmax` has a beta of 2. */
function chain(ops) {
  const type = "tensor<1x128x128x64xf32>";
  const line = (op, n) => `%${n + 1} = "tfl.${op}"(%${n}) ${op === "softmax" ? "{beta = 2.0 : f32}" : ""} : (${type}) -> ${type}`;
  const lines = ops.split(" ").map(line);
  return made("chain.mlir", `func.func @main(%0: ${type}) -> ${type} {\n${lines.join("\n")}\nreturn %${lines.length} : ${type}\n}`);
}

async function openPanel(lens, file) {
  await lens.open(file);
  await lens.tab("Placement");
  await expect(lens.panel).toContainText("would run on");
}

const devices = (lens, expected) => expect.poll(() => lens.legend()).toMatchObject(expected);

test("each refused op says why, and leads to its node", async ({ lens }) => {
  await openPanel(lens, sample("gpu-blocker.mlir"));
  await expect(lens.panel).toContainText("3 of 6 ops would run on the GPU. It refuses 1, which strands 2 more.");
  await expect(lens.panel).toContainText("beta is 2; the GPU takes only 1. It strands 2 ops.");
  await lens.button(/op 7 softmax/).click();
  await expect(lens.panel).toContainText("Op 7 softmax runs on CPU (predicted)");
});

test("a refusal names the operand, with its type or its shape", async ({ lens }) => {
  const op = (result, type) => `%${result} = "tfl.tanh"(%${result}_in) : (${type}) -> ${type}`;
  await openPanel(lens, made("refused.mlir", `${op("a", "tensor<4xi64>")}\n${op("b", "tensor<2x2x2x2x2xf32>")}`));
  await expect(lens.button(/^op 0 tanh/)).toContainText(/Operand 0.* is int64/);
  await expect(lens.button(/^op 1 tanh/)).toContainText(/Operand 0.* has rank 5/);
  await lens.button(/^op 1 tanh/).click();
  await expect(lens.panel).toContainText("Op 1 tanh runs on CPU");
});

test("blockers are ranked by what they cost, and the cap changes the graph", async ({ lens, page }) => {
  await openPanel(lens, chain("tanh ceil tanh tanh tanh tanh round tanh tanh tanh"));
  await expect(lens.panel).toContainText(/op 6 round.*would put 4 more ops on the GPU and save.*op 1 ceil.*would put 2 more ops/s);
  await expect(page.getByRole("table", { name: "Partitions" }).getByRole("row").nth(2)).toContainText(/GPU\s*4\s*4.19 MB\s*4.19 MB/);
  await page.getByLabel("Most partitions").selectOption("2");
  await devices(lens, { GPU: 7, CPU: 3 });
  await expect(lens.panel).toContainText("max_delegated_partitions = 2");
  await page.getByLabel("Target").selectOption({ index: 1 });
  await devices(lens, { XNNPACK: 10 });
});

test("a rewrite removes the blocker from the file", async ({ lens }) => {
  await openPanel(lens, chain("tanh tanh tanh softmax tanh tanh"));
  await lens.button("Find a better plan").click();
  await expect(lens.panel).toContainText("Rewriting 1 op puts 7 of 7 ops on the GPU");
  expect((await lens.download("Download .tflite")).subarray(4, 8).toString()).toBe("TFL3");
  expect((await lens.download("Download annotated .mlir")).toString().match(/tac.device = "GPU"/g)).toHaveLength(7);
  await lens.button("Open the rewritten model").click();
  await devices(lens, { GPU: 7 });
});

test("a float model on an integer target is led to int8", async ({ lens, page }) => {
  await openPanel(lens, CNN);
  await page.getByLabel("Target").selectOption("Ethos-U55");
  await lens.button("Quantize it to int8").click();
  await lens.button("Run on the sample images").click();
  await lens.button("Open it here").click();
  await devices(lens, { NPU: 8 });
});

test("a pin changes the what-if plan", async ({ lens }) => {
  await openPanel(lens, chain("tanh tanh tanh tanh tanh tanh tanh tanh tanh tanh"));
  await lens.select(1);
  await lens.button("Pin to CPU").click();
  await devices(lens, { GPU: 8, CPU: 2 });
  await expect(lens.panel).toContainText("Op 1 tanh runs on CPU (what-if)");
  await expect(lens.panel).toContainText("Optimal");
  await lens.button("Unpin").click();
  await devices(lens, { GPU: 10 });
});

test("a profile is edited, saved and loaded, and a mistake is placed", async ({ lens, page }) => {
  await openPanel(lens, sample("gpu-blocker.mlir"));
  await page.getByText("Edit the device profile").click();
  const editor = page.getByLabel("Profile as JSON");
  const original = await editor.inputValue();
  await editor.fill(original.replace("@beta = 1", "@beta == 1"));
  await editor.blur();
  await expect(lens.panel).toContainText(/line \d+, column \d+: == is not a fact/);
  await editor.fill(original.replace("@beta = 1", "@beta <= 2"));
  await editor.blur();
  await devices(lens, { GPU: 6 });
  const saved = (await lens.download("Save profile")).toString();
  await lens.button("Back to the built-in one").click();
  await devices(lens, { GPU: 3, CPU: 3 });
  await lens.pick(made("mine.json", saved.replace('"device": "GPU"', '"device": "DSP"')), "Load profile");
  await devices(lens, { DSP: 6 });
});

test("measured times replace the estimates", async ({ lens, page }) => {
  await openPanel(lens, made("one.mlir", '%1 = "tfl.ceil"(%0) : (tensor<4xf32>) -> tensor<4xf32> loc("up")'));
  await page.getByText("Measured times").click();
  await lens.pick(made("times.csv", "node type, first, avg_ms, %, cdf%, mem KB, times called, name\nCEIL, 9, 7.5, 1%, 1%, 0, 1, [up]:0\n"), "Load times");
  await expect(lens.panel).toContainText("The CPU times of 1 op are measured");
  await expect(lens.panel).toContainText("7.5 ms");
});

test("TAC's pick stands beside the best plan, and its modules open", async ({ lens, page }) => {
  await openPanel(lens, CNN);
  await page.getByLabel("Target").selectOption("TAC");
  await lens.button("Compare TAC's pick with the best").click();
  await expect(lens.panel).toContainText(/TAC's pick.*Optimal/s);
  expect((await lens.download("Download picked .mlir")).toString()).toContain("tac.cost");
  await lens.button("View raised").click();
  await expect(page.locator("option", { hasText: "func_0_GPU_FLOAT" })).toHaveCount(1);
});
