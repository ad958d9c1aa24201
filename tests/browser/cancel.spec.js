import { CNN, expect, layered, made, sample, test } from "./lens.js";

/**
 * While the progress line has the text `window.heldAt`, the page hears nothing from its workers.
 * So any job lasts until it is cancelled, and `window.release()` then delivers its late replies.
 */
function holdReplies() {
  window.held = [];
  const isHeld = () => window.heldAt && document.querySelector("lite-lens").shadowRoot.querySelector(".busy")?.textContent.includes(window.heldAt);
  window.release = () => {
    window.heldAt = null;
    for (const [hear, event] of window.held.splice(0)) hear(event);
  };
  window.Worker = class extends Worker {
    set onmessage(hear) {
      this.addEventListener("message", (event) => (isHeld() ? window.held.push([hear, event]) : hear(event)));
    }
  };
}

test.beforeEach(({ context }) => context.addInitScript(holdReplies));

/** Starts a job, and returns once its result is on the way to the page. */
async function hold(page, label, start) {
  await page.evaluate((label) => (window.heldAt = label), label);
  await start();
  await expect(page.locator(".busy")).toContainText(label);
  await page.waitForFunction(() => window.held.some(([, { data }]) => Array.isArray(data)));
}

async function cancel(lens, label, start) {
  const { page } = lens;
  await hold(page, label, start);
  const workers = page.workers().length;
  await lens.button("Cancel").click();
  await page.evaluate(() => window.release());
  await expect(page.locator(".notice"), label).toHaveCount(0);
  await expect.poll(() => page.workers().length, label).toBeLessThan(workers);
}

const press = (lens, ...buttons) => async () => {
  for (const name of buttons) await lens.button(name).click();
};

test("a file that is being read gives way to a second, or to Cancel", async ({ lens, page }) => {
  const choose = () => page.locator("input[type=file]").setInputFiles(layered(3));
  await hold(page, "Reading layered", choose);
  await lens.drop(CNN);
  await page.evaluate(() => window.release());
  await cancel(lens, "Reading layered", choose);
  await lens.isReady();
  expect(await lens.legend()).toEqual({ GPU: 8, f32: 8 });
  await lens.clickOp(7);
  await expect(lens.title).toContainText("softmax");
});

test("a cancelled export, conversion, fit or comparison leaves no trace, and the next one works", async ({ lens, page }) => {
  const downloads = [];
  page.on("download", (download) => downloads.push(download.suggestedFilename()));
  await lens.open(CNN);
  await cancel(lens, "Writing shapes-cnn.mlir", press(lens, "Export", "Model as .mlir"));
  await cancel(lens, "Writing shapes-cnn.svg", press(lens, "Export", "Graph as SVG"));
  await cancel(lens, "Reading gpu-blocker", () => lens.overlay(/^Compare/, sample("gpu-blocker.mlir")));
  await cancel(lens, "Reading ms.csv", () => lens.overlay(/^Colour by a CSV/, made("ms.csv", "index,ms\n0,1")));
  await lens.tab("Quantize");
  await page.getByLabel("Fit in (MB)").fill("0.03");
  await cancel(lens, "Fitting", () => lens.panel.getByRole("button", { name: "Fit", exact: true }).click());
  await cancel(lens, "Quantizing", press(lens, "Open it here"));
  await cancel(lens, "Quantizing", press(lens, "Download the model"));
  await expect(page.getByLabel("Scheme")).toHaveValue("dynamic int8");
  await lens.download("Download the model");
  expect([downloads, await lens.legend()]).toEqual([["shapes-cnn-dynamic-int8.tflite"], { GPU: 8, f32: 8 }]);
  await expect(lens.button("Changes")).toHaveCount(0);
});

test("a model that a job has made does not replace a file that was chosen meanwhile", async ({ lens, page }) => {
  await lens.open(CNN);
  await lens.tab("Quantize");
  await hold(page, "Quantizing", press(lens, "Open it here"));
  await hold(page, "Reading layered", () => page.locator("input[type=file]").setInputFiles(layered(3)));
  await page.evaluate(() => window.release());
  await expect.poll(() => lens.legend()).toHaveProperty("f32", 30);
});

test("each stage of a run on samples can be cancelled, and the run goes on from there", async ({ lens, page }) => {
  await lens.open(sample("shapes-outlier.tflite"));
  await lens.tab("Accuracy");
  await cancel(lens, "Calibrating", press(lens, "Quick look with random inputs"));
  await cancel(lens, "Running", press(lens, "Download this model's outputs"));
  await cancel(lens, "Measuring layers", press(lens, "Find the worst layer"));
  await cancel(lens, "Ranking layers", press(lens, "Find the worst layer"));
  await lens.button("Find the worst layer").click();
  await expect(lens.panel).toContainText("stem/conv is the problem");
  await cancel(lens, "Searching", press(lens, "Find the cheapest recipe"));
  await expect(lens.button("Use this recipe")).toHaveCount(0);
  await lens.button("Find the cheapest recipe").click();
  await expect(lens.button("Use this recipe")).toBeVisible();
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("the search for a better plan can be stopped", async ({ lens }) => {
  await lens.open(layered(1600));
  await lens.tab("Placement");
  // It may last less than a round trip to the test.
  await lens.panel.evaluate((panel) => {
    const press = (_, observer) => {
      const stop = [...panel.querySelectorAll("button")].find((button) => button.textContent === "Stop");
      if (!stop) return;
      observer.disconnect();
      stop.click();
      panel.dataset.stopped = "yes";
    };
    new MutationObserver(press).observe(panel, { childList: true, subtree: true, characterData: true });
  });
  await lens.button("Find a better plan").click();
  await expect(lens.panel).toHaveAttribute("data-stopped", "yes");
  await expect(lens.button("Find a better plan")).toBeVisible();
  await expect(lens.button("Close the plan")).toHaveCount(0);
});

test("a link whose model is given up leaves no settings for the next file", async ({ lens, page, context, baseURL }) => {
  await context.route("**/slow.tflite", () => {});
  for (const giveUp of [press(lens, "Cancel"), () => {}]) {
    await page.goto(`./#v=1&src=${baseURL}slow.tflite&camera=0_0_1000000&set.target=edgetpu`);
    await expect(page.locator(".busy")).toContainText("Downloading slow.tflite");
    await giveUp();
    await lens.open(CNN);
    expect(await lens.legend()).toEqual({ GPU: 8, f32: 8 });
  }
});

test("a second job runs beside the first, and each has its own Cancel", async ({ lens, page }) => {
  const lines = page.locator(".busy");
  await lens.open(sample("shapes-outlier.tflite"));
  await lens.tab("Accuracy");
  await hold(page, "Calibrating", press(lens, "Run on the sample images"));
  await press(lens, "Run on the sample images", "Export", "Model as .mlir", "Export", "Graph as SVG")();
  const line = (hasText) => lines.filter({ hasText });
  for (const label of ["Calibrating", "Writing shapes-outlier.mlir", "Writing shapes-outlier.svg"]) await expect(line(label)).toHaveCount(1);
  await line(".svg").getByRole("button").click();
  const downloads = [];
  page.on("download", (download) => downloads.push(download.suggestedFilename()));
  await page.evaluate(() => window.release());
  await expect(lens.panel).toContainText("stem/conv is the problem");
  await expect(lines).toHaveCount(0);
  await expect.poll(() => downloads).toEqual(["shapes-outlier.mlir"]);
});

test("a job that starts late leaves an open menu open", async ({ lens, page, context }) => {
  await lens.open(sample("shapes-outlier.tflite"));
  await lens.tab("Accuracy");
  let send;
  const sent = new Promise((resolve) => (send = resolve));
  await context.route("**/shapes-images.npy", (route) => sent.then(() => route.continue()));
  await press(lens, "Run on the sample images", "Export")();
  await expect(page.locator(".busy").filter({ hasText: "Calibrating" })).toHaveCount(0);
  send();
  await expect(lens.panel).toContainText("stem/conv is the problem");
  await expect(lens.button("Model as .mlir")).toBeVisible();
});

test("a run gives way to the same run with other settings", async ({ lens, page }) => {
  await lens.open(sample("shapes-outlier.tflite"));
  await lens.tab("Accuracy");
  await lens.pick(sample("shapes-images.npy"), "Add samples");
  await hold(page, "Calibrating", press(lens, "Find the worst layer"));
  await lens.panel.getByLabel("Std").fill("1");
  await lens.panel.getByLabel("Std").press("Enter");
  await lens.button("Find the worst layer").click();
  await expect(page.locator(".busy")).toHaveCount(1);
  await page.evaluate(() => window.release());
  await expect(lens.panel).toContainText("stem/conv is the problem");
});

test("another model lets a download finish, and says what it stops", async ({ lens, page }) => {
  await lens.open(CNN);
  await lens.tab("Accuracy");
  await hold(page, "Calibrating", press(lens, "Quick look with random inputs"));
  await press(lens, "Export", "Model as .mlir")();
  await expect(page.locator(".busy")).toHaveCount(2);
  const heldFiles = () => Promise.all(window.held.map(([, { data }]) => data.at?.(-1).text?.()));
  await expect.poll(async () => String(await page.evaluate(heldFiles))).toContain("tfl.conv_2d");
  await lens.open(layered(3));
  await expect(page.locator(".notice").last()).toContainText("Calibrating was stopped, since another model opened.");
  const download = page.waitForEvent("download");
  await page.evaluate(() => window.release());
  expect((await download).suggestedFilename()).toBe("shapes-cnn.mlir");
  expect(String(await lens.download("Export", "Model as .mlir"))).toContain("layer_2/op_29");
});
