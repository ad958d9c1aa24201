// Timers that run.py adds to a page. Timing inside it keeps automation out of the figures.
{
  /** @type {Record<string, any>} */
  const kernels = {};
  const nextFrame = () => new Promise(requestAnimationFrame);
  const lens = () => /** @type {any} */ (document.querySelector("lite-lens"));

  /** @param {string} label */
  const press = (label) => [...lens().shadowRoot.querySelectorAll("button")].find((button) => button.textContent === label).click();

  /** @param {number[]} shape */
  async function loadKernels(shape) {
    const values = new Float32Array(await (await fetch("weights.bin")).arrayBuffer());
    for (const name of ["simd", "scalar"]) {
      const module = await import(`/${name}/kernel.js`);
      await module.default({ module_or_path: `/${name}/kernel_bg.wasm` });
      kernels[name] = new module.Kernel(values, shape);
    }
  }

  /**
   * @param {string} name
   * @param {number} axis
   */
  function timeKernel(name, axis) {
    const start = performance.now();
    const mse = kernels[name.split("_")[0]].measure(axis, name.endsWith("dragging"));
    return [performance.now() - start, mse];
  }

  /** The longest task of the main thread from here on, or 0 if none takes more than 50 ms. */
  let longestTask = 0;
  const tasks = new PerformanceObserver((list) => (longestTask = Math.max(longestTask, ...list.getEntries().map((task) => task.duration))));
  tasks.observe({ type: "longtask" });

  /** @param {number} op One that is in a closed group. */
  async function timeExpanding(op) {
    const start = performance.now();
    press("Expand all");
    // In MLIR, some of these are constants, which have no node.
    while (![0, 1, 2, 3].some((next) => lens().boundsOf(op + next))) await nextFrame();
    await nextFrame();
    return (performance.now() - start) / 1000;
  }

  /** Pans, then zooms out until the whole graph shows, with one wheel event each frame. */
  async function measureFrames() {
    const canvas = lens().shadowRoot.querySelector("canvas.main");
    const rate = async (/** @type {WheelEventInit} */ wheel) => {
      const [start, frames] = [performance.now(), 150];
      for (let frame = 0; frame < frames; frame++) {
        canvas.dispatchEvent(new WheelEvent("wheel", { clientX: 500, clientY: 450, ...wheel }));
        await nextFrame();
      }
      return (1000 * frames) / (performance.now() - start);
    };
    const [pan, zoom] = [await rate({ deltaY: 40 }), await rate({ deltaY: 7, ctrlKey: true })];
    return { pan_fps: pan, zoom_fps: zoom, whole_fps: await rate({ deltaY: 1 }), long_task_ms: longestTask };
  }

  /** Sets `keyToFrame` to the time from the next key to the next drawing of the graph. */
  function watchNextKey() {
    const context = lens().shadowRoot.querySelector("canvas.main").getContext("2d");
    const keyToFrame = new Promise((resolve) => {
      const onKey = (/** @type {Event} */ { timeStamp }) => {
        // Every drawing starts with this call.
        context.setTransform = (/** @type {unknown[]} */ ...matrix) => {
          delete context.setTransform;
          context.setTransform(...matrix);
          queueMicrotask(() => resolve(performance.now() - timeStamp));
        };
      };
      addEventListener("keydown", onKey, { once: true, capture: true });
    });
    Object.assign(window, { keyToFrame });
  }

  Object.assign(window, { loadKernels, timeKernel, timeExpanding, measureFrames, watchNextKey });
}
