import { defineConfig } from "@playwright/test";

// `cargo xtask test` serves the site and sets these variables.
export default defineConfig({
  testDir: "tests/browser",
  outputDir: "target/playwright",
  reporter: "list",
  workers: 2,
  fullyParallel: true,
  timeout: 120_000,
  expect: { timeout: 20_000 },
  use: {
    baseURL: process.env.LITELENS_URL,
    viewport: { width: 1440, height: 900 },
    launchOptions: {
      executablePath: process.env.CHROMIUM,
      args: ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--disable-gpu"],
    },
  },
});
