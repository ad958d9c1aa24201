// The browser services that the UI calls. app/src/ui/host.rs declares them.

import { compile, download, hasRelaxedSimd, importScript, siteUrl, workerScript } from "./downloads.js";

/** @type {Promise<unknown> | undefined} */
let sideInitialized;
const MOST_SETTING_BYTES = 16e6;

/** @typedef {import("./editor.js").Editor} Editor */

/** @param {string} name */
const sampleUrl = (name) => siteUrl(`samples/${name}`) ?? new URL(encodeURIComponent(name), siteUrl("samples/shapes-cnn.tflite")).href;

export class Host {
  #element;
  #sizes = new Set();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #linkRetry;

  /** @param {import("./element.js").LiteLens} element */
  constructor(element) {
    this.#element = element;
  }

  /**
   * @param {string} kind
   * @param {(reply: unknown) => void} onReply
   */
  startWorker(kind, onReply) {
    const name = kind === "compute" && hasRelaxedSimd() ? "compute-relaxed" : kind;
    const failed = () => isEnded || onReply("part of LiteLens could not be downloaded");
    /** @type {Worker | undefined} */
    let worker;
    let isEnded = false;
    /** @type {unknown[][] | undefined} */
    let waiting = [];
    const module = compile(name);
    module.catch(() => {});
    workerScript(name).then(async (url) => {
      if (isEnded) return;
      worker = new Worker(url, { type: "module" });
      worker.onmessage = ({ data }) => isEnded || onReply(data);
      worker.onerror = failed;
      for (const message of [await module, ...(waiting ?? [])]) worker.postMessage(message);
      waiting = undefined;
    }).catch(failed);
    return {
      /** @param {unknown[]} message */
      send(message) {
        // Sent at once, the work overlaps with the render that follows.
        if (waiting) waiting.push(message);
        else worker?.postMessage(message);
      },
      end() {
        isEnded = true;
        worker?.terminate();
      },
    };
  }

  /**
   * Each worker holds the model's weights several times over.
   * @param {number} modelBytes
   */
  workerCount(modelBytes) {
    return Math.max(1, Math.min(navigator.hardwareConcurrency, 8, Math.floor(5e8 / modelBytes)));
  }

  /**
   * @param {string} state
   * @param {string} message
   */
  setState(state, message) {
    this.#element.changeState(state, message);
  }

  /**
   * @param {number | undefined} index
   * @param {string} name
   */
  announceSelection(index, name) {
    const detail = index === undefined ? null : { index, name };
    queueMicrotask(() => this.#element.dispatchEvent(new CustomEvent("select", { detail })));
  }

  /**
   * @param {string} url
   * @param {boolean} isSample
   */
  fetchModel(url, isSample) {
    void this.#element.fetchModel(isSample ? sampleUrl(url) : url, isSample ? url : undefined);
  }

  cancelFetch() {
    this.#element.download?.abort();
  }

  /**
   * @param {string} accept
   * @param {boolean} multiple
   * @param {(files: File[]) => void} onPick
   */
  pickFiles(accept, multiple, onPick) {
    const input = Object.assign(document.createElement("input"), { type: "file", accept, multiple });
    input.onchange = () => input.files?.length && onPick([...input.files]);
    input.click();
  }

  /**
   * @param {string} accept
   * @param {(text: string) => void} onRead
   */
  pickText(accept, onRead) {
    this.pickFiles(accept, false, async ([file]) => {
      if (file.size <= MOST_SETTING_BYTES) onRead(await file.text());
      else this.#element.showError(`Cannot load ${file.name}: it has more than ${MOST_SETTING_BYTES / 1e6} MB of text.`);
    });
  }

  /**
   * @param {string[]} names
   * @param {(files: File[]) => void} onFetch
   */
  fetchSamples(names, onFetch) {
    const files = names.map(async (name) => new File([await download(sampleUrl(name))], name));
    Promise.all(files).then(onFetch, ({ message }) => this.#element.showError(`Cannot fetch the samples: ${message}.`));
  }

  /**
   * @param {string | Blob | HTMLCanvasElement | null} content
   * @param {string} name
   */
  save(content, name) {
    if (content instanceof HTMLCanvasElement) {
      content.toBlob((blob) => this.save(blob, name));
    } else if (content) {
      // Without a type, a browser may add `.txt` to the name.
      const isTyped = content instanceof Blob && content.type;
      const href = URL.createObjectURL(isTyped ? content : new Blob([content], { type: "application/octet-stream" }));
      Object.assign(document.createElement("a"), { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    }
  }

  /** @param {string} question */
  confirm(question) {
    return confirm(question);
  }

  /**
   * @param {string} fragment
   * @param {boolean} isNewEntry
   * @param {number} session
   */
  showLink(fragment, isNewEntry, session) {
    clearTimeout(this.#linkRetry);
    if (!this.#element.ownsPage || (location.hash === `#${fragment}` && history.state === session)) return;
    try {
      history[isNewEntry && location.hash ? "pushState" : "replaceState"](session, "", `#${fragment}`);
    } catch {
      // Safari throws after 100 changes in a short time.
      this.#linkRetry = setTimeout(() => this.showLink(fragment, isNewEntry, session), 1000);
    }
  }

  /** @param {string} fragment */
  copyLink(fragment) {
    const link = new URL(`#${fragment}`, this.#element.hasAttribute("owns-page") ? location.href.split(/[?#]/)[0] : siteUrl("index.html")).href;
    // The page also shows the link, for where the clipboard is not allowed.
    navigator.clipboard?.writeText(link).catch(() => {});
    return link;
  }

  toggleTheme() {
    this.#element.setAttribute("theme", this.#element.isDark ? "light" : "dark");
  }

  toggleFullScreen() {
    // An iframe must allow it. Where it does not, a new tab shows the same.
    if (document.fullscreenElement) void document.exitFullscreen();
    else if (document.fullscreenEnabled) void this.#element.requestFullscreen();
    else if (this.#element.hasAttribute("owns-page")) open(location.href.replace(/([?&])compact[^&#]*/, "$1"));
    else this.#element.toggleAttribute("compact");
  }

  ownsWheel() {
    return this.#element.ownsPage || this.#element.matches(":focus-within");
  }

  /**
   * @param {Element} element
   * @param {() => void} onResize
   */
  watchSize(element, onResize) {
    const observer = new ResizeObserver(onResize);
    observer.observe(element);
    this.#sizes.add(observer);
  }

  /**
   * Calls made before the editor has loaded wait for it.
   * @param {Element} parent
   * @param {string} text
   * @param {(text: string) => void} onChange
   * @param {(line: number) => void} onLine
   * @returns {Editor}
   */
  startEditor(parent, text, onChange, onLine) {
    /** @type {Promise<typeof import("./editor.js")>} */
    const module = importScript("editor");
    const editor = module.then(({ createEditor }) => createEditor(parent, text, onChange, onLine));
    editor.catch(() => (parent.textContent = "The editor could not be downloaded."));
    return {
      showLine: (line) => void editor.then((loaded) => loaded.showLine(line)),
      showDiagnostics: (list) => void editor.then((loaded) => loaded.showDiagnostics(list)),
      destroy: () => void editor.then((loaded) => loaded.destroy()),
    };
  }

  /**
   * @param {Element} parent
   * @param {(command: unknown[]) => void} onCommand
   */
  startSide(parent, onCommand) {
    const start = async () => {
      /** @type {[typeof import("./side.js"), WebAssembly.Module]} */
      const [{ init, SidePanel }, module] = await Promise.all([importScript("side"), compile("side")]);
      await (sideInitialized ??= init({ module_or_path: module }));
      parent.textContent = "";
      return new SidePanel(parent, onCommand);
    };
    /** @type {ReturnType<typeof start> | undefined} */
    let side;
    /** @param {(side: import("./side.js").SidePanel) => void} use */
    const withSide = (use) =>
      void (side ??= start()).then(use, () => {
        side = undefined;
        parent.textContent = "The panels could not be downloaded.";
      });
    withSide(() => {});
    return {
      /** @type {(panel: unknown[], isCurrent: boolean, isDark: boolean) => void} */
      show: (panel, isCurrent, isDark) => withSide((loaded) => loaded.show(panel, isCurrent, isDark)),
      destroy: () => side && withSide((loaded) => loaded.destroy()),
    };
  }

  stop() {
    clearTimeout(this.#linkRetry);
    this.#sizes.forEach((observer) => observer.disconnect());
  }
}
