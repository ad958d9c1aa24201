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

  function timeReading() {
    const start = performance.now();
    kernels.simd.read();
    return performance.now() - start;
  }

  /** @type {Map<Worker, number>} The requests that each has not answered. */
  const unanswered = new Map();
  window.Worker = class extends Worker {
    /** @param {[string, WorkerOptions]} given */
    constructor(...given) {
      super(...given);
      this.addEventListener("message", ({ data }) => this.#count(data, -1));
    }

    /** @param {unknown} message */
    postMessage(message) {
      this.#count(message, 1);
      super.postMessage(message);
    }

    terminate() {
      unanswered.delete(this);
      super.terminate();
    }

    #count(/** @type {unknown} */ message, /** @type {number} */ change) {
      if (Array.isArray(message)) unanswered.set(this, (unanswered.get(this) ?? 0) + change);
    }
  };

  // A Blob is handed on at once, and its bytes follow. A download is done when its last one is there.
  let filesOnTheirWay = 0;
  const createUrl = URL.createObjectURL;
  URL.createObjectURL = (file) => {
    if (file instanceof Blob) {
      filesOnTheirWay++;
      void file.slice(-1).arrayBuffer().finally(() => filesOnTheirWay--);
    }
    return createUrl(file);
  };

  /** @type {[number, string][]} The time of the last act, then what the page said in each frame. */
  let said = [];
  const untilLastSaid = (/** @type {string} */ word) => (said[said.findLastIndex(([, text]) => text.includes(word)) + 1][0] - said[0][0]) / 1000;

  /** Waits for a frame in which no work is left. */
  async function idle() {
    for (let isBusy = true; isBusy; ) {
      await nextFrame();
      const notice = lens().shadowRoot.querySelector(".busy");
      said.push([performance.now(), notice?.textContent ?? ""]);
      isBusy = notice || filesOnTheirWay > 0 || [...unanswered.values()].some((count) => count > 0);
    }
  }

  /** Also for work that starts a moment later. */
  const settle = () => idle().then(() => new Promise((done) => setTimeout(done, 300))).then(idle);

  /** Sets `actToIdle` to the seconds from the next click or choice until no work is left. */
  function watchNextAct() {
    const acted = new Promise((done) => ["click", "input"].forEach((type) => addEventListener(type, () => done(performance.now()), { once: true, capture: true })));
    const actToIdle = acted.then(async (start) => {
      said = [[start, ""]];
      await idle();
      return (performance.now() - start) / 1000;
    });
    Object.assign(window, { actToIdle });
  }

  /** The longest task of the main thread since a file was chosen, or 0 if none took more than 50 ms. */
  let longestTask = 0;
  const tasks = new PerformanceObserver((list) => (longestTask = Math.max(longestTask, ...list.getEntries().map((task) => task.duration))));

  addEventListener("input", () => tasks.observe({ type: "longtask" }), { once: true, capture: true });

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

  Object.assign(window, { loadKernels, timeKernel, timeReading, settle, watchNextAct, untilLastSaid, timeExpanding, measureFrames, watchNextKey });
}
