// The browser services that the UI calls. app/src/ui/host.rs declares them.

/** @type {Map<string, Promise<WebAssembly.Module>>} */
const modules = new Map();

/** @param {string} path */
export const siteUrl = (path) => new URL(path, import.meta.url).href;

/**
 * Every element on a page shares one download of each module.
 * @param {string} name
 */
export function compile(name) {
  let module = modules.get(name);
  if (!module) {
    module = WebAssembly.compileStreaming(fetch(siteUrl(`${name}.wasm`)));
    module.catch(() => modules.delete(name));
    modules.set(name, module);
  }
  return module;
}

/** @typedef {import("./editor.js").Editor} Editor */

export class Host {
  #element;
  #sizes = new Set();

  /** @param {import("./litelens.js").LiteLens} element */
  constructor(element) {
    this.#element = element;
  }

  /**
   * @param {string} kind
   * @param {(reply: unknown) => void} onReply
   */
  startWorker(kind, onReply) {
    // A worker's own script must have the page's origin, which a Blob does.
    const script = new Blob([`import ${JSON.stringify(siteUrl(`${kind}.js`))};`], { type: "text/javascript" });
    const url = URL.createObjectURL(script);
    const worker = new Worker(url, { type: "module" });
    const failed = () => worker.onmessage && onReply("part of LiteLens could not be downloaded");
    worker.onmessage = ({ data }) => onReply(data);
    worker.onerror = failed;
    // The view and compute workers are two entries to one module.
    let isStarted = false;
    const started = compile(kind === "first" ? kind : "worker").then((module) => worker.postMessage(module), failed);
    void started.then(() => (isStarted = true));
    return {
      /** @param {unknown[]} message */
      send(message) {
        // Sent at once, the work overlaps with the render that follows.
        if (isStarted) worker.postMessage(message);
        else void started.then(() => worker.postMessage(message));
      },
      end() {
        worker.onmessage = null;
        worker.terminate();
        URL.revokeObjectURL(url);
      },
    };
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
    void this.#element.fetchModel(isSample ? siteUrl(`samples/${encodeURIComponent(url)}`) : url, isSample ? url : undefined);
  }

  cancelFetch() {
    this.#element.download?.abort();
  }

  /** @param {(file: File) => void} onPick */
  pickFile(onPick) {
    const input = Object.assign(document.createElement("input"), { type: "file" });
    input.onchange = () => input.files?.[0] && onPick(input.files[0]);
    input.click();
  }

  /**
   * @param {Blob | HTMLCanvasElement | null} content
   * @param {string} name
   */
  save(content, name) {
    if (content instanceof HTMLCanvasElement) {
      content.toBlob((blob) => this.save(blob, name));
    } else if (content) {
      // Without a type, a browser may add `.txt` to the name.
      const href = URL.createObjectURL(content.slice(0, content.size, "application/octet-stream"));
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
   */
  showLink(fragment, isNewEntry) {
    if (this.#element.ownsPage && location.hash !== `#${fragment}`) {
      history[isNewEntry && location.hash ? "pushState" : "replaceState"](null, "", `#${fragment}`);
    }
  }

  /** @param {string} fragment */
  copyLink(fragment) {
    const link = new URL(`#${fragment}`, this.#element.ownsPage ? location.href : siteUrl("index.html")).href;
    // The page also shows the link, for where the clipboard is not allowed.
    navigator.clipboard?.writeText(link).catch(() => {});
    return link;
  }

  toggleTheme() {
    this.#element.setAttribute("theme", this.#element.isDark ? "light" : "dark");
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
    const module = import(siteUrl("editor.js"));
    const editor = module.then(({ createEditor }) => createEditor(parent, text, onChange, onLine));
    editor.catch(() => (parent.textContent = "The editor could not be downloaded."));
    return {
      showLine: (line) => void editor.then((loaded) => loaded.showLine(line)),
      showDiagnostics: (list) => void editor.then((loaded) => loaded.showDiagnostics(list)),
      destroy: () => void editor.then((loaded) => loaded.destroy()),
    };
  }

  stop() {
    this.#sizes.forEach((observer) => observer.disconnect());
  }
}
