// Float inference in LiteLens and in LiteRT.js. Each runner resolves to the first output.

async function liteRt(bytes) {
  const { loadLiteRt, loadAndCompile, Tensor } = await import("/node_modules/@litertjs/core/dist/index.js");
  await loadLiteRt("/node_modules/@litertjs/core/wasm/");
  const model = await loadAndCompile(bytes, { accelerator: "wasm", cpuOptions: { numThreads: 1 } });
  const inputs = model.getInputDetails().map(({ shape }) => {
    const length = shape.reduce((a, b) => a * b, 1);
    return new Tensor(Float32Array.from({ length }, (_, i) => Math.sin(i)), [...shape]);
  });
  return async () => {
    const outputs = await model.run(inputs);
    const values = outputs[0].toTypedArray();
    outputs.forEach((output) => output.delete());
    return values;
  };
}

async function liteLens(build, bytes) {
  const { default: init, Interpreter } = await import(`/${build}/infer.js`);
  await init({ module_or_path: `/${build}/infer_bg.wasm` });
  const interpreter = new Interpreter(bytes);
  return async () => interpreter.run();
}

/** Runs `count` samples in a worker of its own, as the page's jobs do. */
async function inWorker(bytes) {
  const worker = new Worker(import.meta.url, { type: "module" });
  const ask = (message) =>
    new Promise((resolve, reject) => {
      worker.onmessage = resolve;
      worker.onerror = reject;
      worker.postMessage(message);
    });
  await ask(bytes);
  return ask;
}

if (!globalThis.document) {
  let run;
  globalThis.onmessage = async ({ data }) => {
    if (run) for (let sample = 0; sample < data; sample++) await run();
    else run = await liteLens("relaxed", data);
    postMessage(null);
  };
}

/** The milliseconds that each takes for a sample. They take turns. */
export async function measure(file, turns) {
  const WARM_UP = 3;
  const SHARE = 2;
  const bytes = new Uint8Array(await file.arrayBuffer());
  const runners = {
    litert_js: await liteRt(bytes),
    relaxed: await liteLens("relaxed", bytes),
    simd: await liteLens("simd", bytes),
  };
  const expected = await runners.litert_js();
  for (const [name, run] of Object.entries(runners)) {
    const agrees = (value, at) => Math.abs(value - expected[at]) <= 1e-3 * Math.abs(expected[at]) + 1e-7;
    if (!(await run()).every(agrees)) throw new Error(`${name} disagrees with LiteRT.js`);
  }
  const workers = await Promise.all([inWorker(bytes), inWorker(bytes)]);
  runners.two_workers = () => Promise.all(workers.map((ask) => ask(SHARE)));
  const times = Object.fromEntries(Object.keys(runners).map((name) => [name, []]));
  for (let turn = -WARM_UP; turn < turns; turn++) {
    for (const [name, run] of Object.entries(runners)) {
      const samples = name === "two_workers" ? SHARE * workers.length : 1;
      const start = performance.now();
      await run();
      if (turn >= 0) times[name].push((performance.now() - start) / samples);
    }
  }
  return times;
}
