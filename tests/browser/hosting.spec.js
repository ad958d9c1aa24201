import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { CNN, Lens, expect } from "./lens.js";
import { test as base } from "./sites.js";

/** `copy(source)` gives a copy of a folder outside the checkout. */
const test = base.extend({
  copy: async ({ browserName }, use) => {
    const folder = mkdtempSync(join(tmpdir(), `litelens-${browserName}-`));
    await use((source) => (cpSync(source, folder, { recursive: true }), folder));
    rmSync(folder, { recursive: true });
  },
});

const keptReleases = (page) => page.evaluate(async () => (await navigator.serviceWorker.ready) && (await caches.keys()).map((key) => key.split(" ").at(-1)));

test("once visited, the site works offline under any path", async ({ site, page }) => {
  const [{ url, stop }, lens] = [await site({ folder: "dist", under: "/tools/lens/" }), new Lens(page)];
  await page.goto(url);
  await keptReleases(page);
  stop();
  await page.reload();
  await lens.button(/^Trained CNN/).click();
  await expect(lens.panel).toContainText("Op counts");
  await lens.button("MLIR").click();
  await expect(page.locator(".cm-content")).toContainText("tfl.conv_2d");
  expect((await lens.download("Export", "Model as .tflite")).length).toBeGreaterThan(50_000);
});

test("a new release takes nothing from the one before", async ({ site, copy, page, context }) => {
  const folder = copy("dist");
  const { url } = await site({ folder });
  await page.goto(url);
  await new Lens(page).open(CNN);
  const [[before], after] = [await keptReleases(page), "0123456789abcdef"];
  renameSync(join(folder, `release-${before}`), join(folder, `release-${after}`));
  for (const file of ["litelens.js", "offline.js"].map((name) => join(folder, name))) {
    writeFileSync(file, readFileSync(file, "utf8").replaceAll(before, after));
  }
  // A page that is still open gets the rest of its own release.
  expect((await new Lens(page).download("Export", "Model as .mlir")).toString()).toContain("tfl.conv_2d");
  const [next, requested] = [await context.newPage(), []];
  next.on("request", (request) => requested.push(request.url()));
  await next.goto(url);
  await new Lens(next).open(CNN);
  await expect.poll(() => keptReleases(next)).toContain(after);
  expect([requested.some((url) => url.includes(after)), requested.some((url) => url.includes(before))]).toEqual([true, false]);
});

const python = (cwd, ...command) => execFileSync(process.env.DOCS_PYTHON, ["-m", ...command], { cwd, stdio: "pipe" });

/** Each with where LiteLens goes, how it is built, and where the result is. */
const EXAMPLES = {
  html: ["litelens", () => {}, "."],
  mkdocs: ["docs/litelens", (folder) => python(folder, "mkdocs", "build", "--strict"), "site"],
  sphinx: ["_static/litelens", (folder) => python(folder, "sphinx", "--fail-on-warning", ".", "_build"), "_build"],
};

for (const [name, [place, build, built]] of Object.entries(EXAMPLES)) {
  test(`the ${name} example builds and draws`, async ({ site, copy, page }, info) => {
    const folder = copy(`examples/${name}`);
    cpSync("dist", join(folder, place), { recursive: true });
    build(folder);
    await page.goto((await site({ folder: join(folder, built), under: "/docs/" })).url);
    for (const element of await page.locator("lite-lens").all()) {
      await element.scrollIntoViewIfNeeded();
      await expect(element).toHaveAttribute("data-state", "ready");
    }
    await expect(page.locator(".legend").first()).toContainText("GPU8");
    await page.screenshot({ path: info.outputPath("page.png") });
  });
}

test("the Vite example works with the npm package, and has its types", async ({ site, copy, page }) => {
  const cwd = copy("examples/vite");
  const run = (program, ...rest) => execFileSync(program, rest, { cwd, stdio: "pipe" });
  // `cargo xtask test --slow` also installs it from git.
  if (!process.env.PACKAGE_URL) run("npm", "pack", "--ignore-scripts", resolve("."));
  run("npm", "install", "--no-audit", process.env.PACKAGE_URL ?? `./${readdirSync(cwd).find((name) => name.endsWith(".tgz"))}`);
  run(resolve("node_modules/.bin/tsc"), "--noEmit", "--strict", "--module", "preserve", "main.ts");
  run(resolve("node_modules/.bin/vite"), "build");
  await page.goto((await site({ folder: join(cwd, "dist") })).url);
  const lens = new Lens(page);
  await lens.isReady();
  await lens.clickOp(0);
  await expect(page.locator("output")).toHaveText("Op 0 is tfl.tanh.");
  await lens.button("Samples").click();
  await lens.button(/^GPU blocker/).click();
  await expect(page.locator(".file")).toHaveText("gpu-blocker.mlir");
  expect((await lens.download("Export", "Model as .mlir")).toString()).toContain("tfl.softmax");
});
