import { readFileSync } from "node:fs";
import { CNN, Lens, expect, sample } from "./lens.js";
import { test as base } from "./sites.js";

/** `embed(html)` opens a page of one origin with LiteLens from another, under a strict policy. */
const test = base.extend({
  host: async ({ site }, use) => use(await site({ folder: "dist", under: "/any/path/", headers: { "Access-Control-Allow-Origin": "*" } })),
  embed: async ({ site, host, page }, use) => {
    await use(async (body, connect = "") => {
      const policy = `default-src 'none'; script-src ${host.url} 'wasm-unsafe-eval'; worker-src blob:; connect-src ${host.url} 'self' ${connect}; style-src 'self'; frame-src ${host.url}`;
      const pages = {
        "index.html": `<!doctype html><link rel=stylesheet href=page.css><script type=module src=${host.url}litelens.js></script>${body}`,
        "page.css": "button, canvas { display: none } body { letter-spacing: 9px } .far { height: 3000px } .night { color: #eee } iframe { width: 700px; height: 400px }",
        "model.tflite": readFileSync(CNN),
        "tac.mlir": readFileSync(sample("tac-placement.mlir")),
      };
      const guest = await site({ pages, headers: { "Content-Security-Policy": policy } });
      await page.goto(guest.url);
      return new Lens(page);
    });
  },
});

const TWO_FUNCTIONS = `<script type="text/mlir">
  func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }
  func.func @other(%x: tensor<4xf32>) -> tensor<4xf32> {
    %0 = "tfl.tanh"(%x) : (tensor<4xf32>) -> tensor<4xf32>
    return %0 : tensor<4xf32>
  }</script>`;

test("two lines embed it from another origin, and all of it works under a strict policy", async ({ embed, page }) => {
  const refused = [];
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && !/favicon/.test(message.text()) && refused.push(message.text()));
  const lens = await embed("<lite-lens src=model.tflite target=gpu color-by=device theme=auto></lite-lens>");
  await lens.isReady();
  expect(await lens.hue(1)).toBe("blue");
  await expect(lens.button("Export")).toHaveCSS("letter-spacing", "normal");
  await lens.select(2);
  await expect(lens.panel).toContainText("SQNR");
  await lens.button("MLIR").click();
  await expect(page.locator(".cm-content")).toContainText("tfl.conv_2d");
  expect((await lens.download("Export", "Graph as SVG")).toString()).toContain("conv_2d");
  expect([refused, new URL(page.url()).hash]).toEqual([[], ""]);
});

test("attributes take effect at the start and when they change", async ({ embed, page }) => {
  const lens = await embed(`<lite-lens function=other op=0 panels=op color-by=type>${TWO_FUNCTIONS}</lite-lens>`);
  const set = (name, value) => lens.element.evaluate((element, [name, value]) => element.setAttribute(name, value), [name, value]);
  await expect(lens.title).toHaveText("tfl.tanhop 0");
  await expect(page.locator(".tabs button")).toHaveText(["Op"]);
  await expect(page.getByLabel("Colour")).toHaveValue("Inference type");
  await set("target", "edgetpu");
  await expect.poll(() => lens.legend()).toMatchObject({ CPU: 1 });
  await set("color-by", "device");
  await expect.poll(() => lens.hue(0)).toBe("orange");
  await set("theme", "dark");
  await expect(page.locator(".root")).toHaveClass(/dark/);
  await set("panels", "none");
  await expect(lens.panel).toBeHidden();
  await set("function", "main");
  await expect(page.getByLabel("Function")).toHaveValue(/@main/);
  await set("function", "nowhere");
  await expect(page.getByRole("alert")).toContainText('no function="nowhere"');
  await set("src", "model.tflite");
  await expect.poll(() => lens.legend()).toEqual({ CPU: 8, f32: 8 });
});

test("inline MLIR is followed, and tags in it are explained", async ({ embed, page }) => {
  const lens = await embed('<lite-lens>%1 = "tfl.tanh"(%0) : (tensor<f32>) -> tensor<f32></lite-lens>');
  await expect(page.getByRole("alert")).toContainText("read <f32> in the MLIR as a tag");
  await lens.element.evaluate((element) => (element.textContent = '%1 = "tfl.tanh"(%0) : (tensor<4xf32>) -> tensor<4xf32>'));
  await expect.poll(() => lens.legend()).toEqual({ GPU: 1, f32: 1 });
});

test("it follows the page's theme and size", async ({ embed, page }) => {
  const lens = await embed("<lite-lens src=model.tflite></lite-lens>");
  await lens.isReady();
  await expect(page.locator(".root")).toHaveClass(/light/);
  await page.evaluate(() => document.body.classList.add("night"));
  await expect(page.locator(".root")).toHaveClass(/dark/);
  await page.setViewportSize({ width: 600, height: 900 });
  await expect.poll(() => lens.canvas.evaluate((canvas) => canvas.width)).toBe(582);
});

test("compact mode shows the graph, a selected op, and all the rest in full screen", async ({ embed, page }) => {
  const lens = await embed("<lite-lens compact src=tac.mlir></lite-lens>");
  await lens.isReady();
  await expect(lens.button("Export")).toBeHidden();
  await expect(lens.panel).toBeHidden();
  await lens.select(7);
  await expect(lens.title).toBeVisible();
  await lens.button("Full screen").click();
  await expect(lens.button("Export")).toBeVisible();
  expect(await page.evaluate(() => document.fullscreenElement.localName)).toBe("lite-lens");
});

test("a narrow element leaves most of its room to the graph and the panel", async ({ embed, page }) => {
  await page.setViewportSize({ width: 420, height: 700 });
  const lens = await embed("<lite-lens src=model.tflite></lite-lens>");
  await lens.isReady();
  expect((await page.locator(".toolbar").boundingBox()).height).toBeLessThan(110);
  for (const menu of ["Samples", "Export"]) {
    await lens.button(menu).click();
    const { x, width } = await page.locator(".items").boundingBox();
    expect([x >= 0, x + width <= 420]).toEqual([true, true]);
    await page.keyboard.press("Escape");
  }
});

test("it takes no wheel or keys until it has the focus", async ({ embed, page }) => {
  const lens = await embed("<lite-lens src=model.tflite></lite-lens><div class=far></div>");
  await expect(lens.panel).toContainText("Op counts");
  const scrolled = () => page.evaluate(() => scrollY);
  const { width } = await lens.bounds(1);
  await page.keyboard.press("+");
  for (const [x, total] of [[300, 50], [1300, 100]]) {
    await page.mouse.move(x, 300);
    await page.mouse.wheel(0, 50);
    await expect.poll(scrolled).toBe(total);
  }
  await page.mouse.click(100, 200);
  const { y } = await lens.bounds(1);
  await page.mouse.wheel(0, 50);
  await expect.poll(async () => Math.round(y - (await lens.bounds(1)).y)).toBe(50);
  expect([await scrolled(), (await lens.bounds(1)).width]).toEqual([100, width]);
});

test("ten start only in view, share each download, and free their workers", async ({ embed, host, page }) => {
  await embed(`<div class=far></div>${"<lite-lens compact src=tac.mlir></lite-lens>".repeat(10)}`);
  await expect(page.locator("lite-lens[data-state=empty]")).toHaveCount(10);
  expect(host.requested).toEqual(["litelens.js"]);
  for (const element of await page.locator("lite-lens").all()) {
    await element.scrollIntoViewIfNeeded();
    await expect(element.locator(".panel")).toContainText("Op counts");
  }
  expect(host.requested).toEqual([...new Set(host.requested)]);
  await expect.poll(() => page.workers().length).toBe(10);
  await page.evaluate(() => document.body.replaceChildren());
  await expect.poll(() => page.workers().length).toBe(0);
});

test("it works in an iframe, and leaves the page's history alone", async ({ embed, host, page }) => {
  await embed(`<iframe allowfullscreen src="${host.url}?src=samples/shapes-cnn.tflite&op=2&target=xnnpack"></iframe>`);
  const [frame, entries] = [page.frameLocator("iframe"), await page.evaluate(() => history.length)];
  await expect(frame.locator(".panel")).toContainText("XNNPACK (predicted)");
  await frame.getByLabel("Colour").selectOption("Weight size");
  await expect(frame.getByRole("button", { name: "Undo" })).toBeVisible();
  expect(await page.evaluate(() => history.length)).toBe(entries);
});

test("a failed fetch says whether it was a 404, CORS or the network", async ({ embed, site }) => {
  const [closed, gone] = [await site({ pages: { "model.tflite": readFileSync(CNN) } }), await site({})];
  gone.stop();
  const lens = await embed("<lite-lens></lite-lens>", `${closed.url} ${gone.url}`);
  const failure = (url) => lens.element.evaluate((element, url) => element.load(url).catch(({ message }) => message), url);
  expect(await failure("missing.tflite")).toContain("404, not found");
  expect(await failure(`${closed.url}model.tflite`)).toContain("(CORS)");
  expect(await failure(`${gone.url}model.tflite`)).toContain("the network failed");
});

test("a browser without SIMD gets a message, and one without relaxed SIMD another worker", async ({ embed, host, page }) => {
  // The two instructions that are asked about end in 0x4d and 0x02.
  await page.addInitScript(() => (WebAssembly.validate = (module) => module.at(-2) === 0x4d && !location.search));
  const lens = await embed("<lite-lens src=model.tflite></lite-lens>");
  await lens.isReady();
  await lens.download("Export", "Model as .tflite");
  expect(host.requested.filter((path) => /compute.*wasm/.test(path)).map((path) => path.split("/")[1])).toEqual(["compute.wasm"]);
  await page.goto(`${page.url()}?none`);
  await expect(page.getByRole("alert")).toContainText("needs WebAssembly SIMD");
  await expect(lens.element).toHaveAttribute("data-state", "error");
});
