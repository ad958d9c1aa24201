import { existsSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { test as base, expect } from "@playwright/test";

export { expect };
export const CORPUS = "../shared/corpus";
export const hasCorpus = existsSync(CORPUS);
export const sample = (name) => `www/samples/${name}`;
export const CNN = sample("shapes-cnn.tflite");

/** A file made in the test. */
export const made = (name, content) => ({ name, mimeType: "application/octet-stream", buffer: Buffer.from(content) });

/** An array of f32, whose values come from their position. */
export function npy(name, shape, value) {
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${shape},), }`.padEnd(117) + "\n";
  const values = Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, at) => value(at));
  return made(name, Buffer.concat([Buffer.from(`\x93NUMPY\x01\0\x76\0${header}`, "latin1"), Buffer.from(values.buffer)]));
}

/** From 0 to 1. */
export const spread = (at) => (at * 0.618) % 1;

/** A chain of `layers` name scopes of ten ops each. The sixth op of the last is a GPU blocker. */
export function layered(layers) {
  const type = "tensor<4xf32>";
  const op = (_, n) => `%${n + 1} = "tfl.${n === layers * 10 - 5 ? "ceil" : "relu"}"(%${n}) : (${type}) -> ${type} loc("layer_${Math.floor(n / 10)}/op_${n}")`;
  const ops = Array.from({ length: layers * 10 }, op).join("\n");
  return made("layered.mlir", `func.func @main(%0: ${type}) -> ${type} {\n${ops}\nreturn %${layers * 10} : ${type}\n}`);
}

/** The page, driven as a user would. */
export class Lens {
  constructor(page) {
    this.page = page;
    this.element = page.locator("lite-lens");
    this.canvas = page.locator("canvas.main");
    this.panel = page.locator(".panel");
    this.title = page.locator(".panel h2");
  }

  async open(file, state = "ready") {
    await this.page.locator("input[type=file]").setInputFiles(file);
    await expect(this.element).toHaveAttribute("data-state", state);
  }

  isReady() {
    return expect(this.element).toHaveAttribute("data-state", "ready");
  }

  async drop(...paths) {
    const dataTransfer = await this.page.evaluateHandle((files) => {
      const transfer = new DataTransfer();
      for (const [name, base64] of files) transfer.items.add(new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], name));
      return transfer;
    }, paths.map((path) => [basename(path), readFileSync(path, "base64")]));
    await this.element.dispatchEvent("drop", { dataTransfer });
    await expect(this.element).toHaveAttribute("data-state", "ready");
  }

  button(name) {
    return this.page.getByRole("button", { name, exact: typeof name === "string" }).first();
  }

  bounds(op) {
    return this.element.evaluate((element, op) => element.boundsOf(op)?.toJSON() ?? null, op);
  }

  async clickOp(op) {
    const { x, y, width } = await this.bounds(op);
    await this.page.mouse.click(x + width / 2, y + 8);
    await expect(this.title).toContainText(`op ${op}`);
  }

  /** The hue that the canvas shows just inside an op's left edge. */
  async hue(op) {
    const [red, green, blue] = await this.canvas.evaluate((canvas, { x, y, height }) => {
      const frame = canvas.getBoundingClientRect();
      const at = [x + 4 - frame.x, y + Math.min(height / 2, 14) - frame.y].map((side) => side * devicePixelRatio);
      return [...canvas.getContext("2d").getImageData(...at, 1, 1).data];
    }, await this.bounds(op));
    if (Math.max(red, green, blue) - Math.min(red, green, blue) < 14) return "grey";
    if (red > green && red > blue) return green > blue ? "orange" : "pink";
    return blue > green ? "blue" : "green";
  }

  /** Each entry's count, by name. */
  async legend() {
    const entries = await this.page.locator(".legend button").evaluateAll((buttons) => buttons.map((button) => [...button.querySelectorAll("span")].map((span) => span.textContent)));
    return Object.fromEntries(entries.map(([name, count]) => [name, Number(count.replaceAll(",", ""))]));
  }

  picture(locator = this.canvas) {
    return locator.evaluate((canvas) => canvas.toDataURL());
  }

  async download(...buttons) {
    const started = this.page.waitForEvent("download");
    for (const name of buttons) await this.button(name).click();
    return readFileSync(await (await started).path());
  }

  /** Clicks the buttons, the last of which asks for files. */
  async pick(files, ...buttons) {
    const chooser = this.page.waitForEvent("filechooser");
    for (const name of buttons) await this.button(name).click();
    await (await chooser).setFiles(files);
  }

  overlay(item, file) {
    return this.pick(file, "Overlay", item);
  }

  tab(name) {
    return this.page.locator(".tabs").getByRole("button", { name, exact: true }).click();
  }

  select(op) {
    return this.element.evaluate((element, op) => element.select(op), op);
  }
}

/** Every test also fails on a script error, and on a request to anywhere else. */
export const test = base.extend({
  lens: async ({ page, context, baseURL }, use) => {
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    context.on("request", (request) => request.url().replace("blob:", "").startsWith(baseURL) || faults.push(request.url()));
    await page.goto("./");
    await use(new Lens(page));
    expect(faults).toEqual([]);
  },
});
