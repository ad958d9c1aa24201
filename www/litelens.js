// Defines <lite-lens>. The UI itself is Rust: see app/src/ui.
import init, { Ui } from "../target/bindings/ui.js";
import { Host, compile } from "./host.js";
import styles from "./styles.css";

const sheet = new CSSStyleSheet();
sheet.replaceSync(styles);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
/** @type {Promise<unknown> | undefined} */
let initialized;

export class LiteLens extends HTMLElement {
  static observedAttributes = ["src", "theme", "color-by"];

  #root = document.createElement("div");
  /** @type {Promise<Ui> | undefined} */
  #starting;
  /** @type {Ui | undefined} */
  #ui;
  #listeners = new AbortController();
  /** @type {{resolve: () => void, reject: (error: Error) => void} | undefined} */
  #loading;
  /** @type {AbortController | undefined} */
  download;

  constructor() {
    super();
    const shadow = this.attachShadow({ mode: "open" });
    shadow.adoptedStyleSheets = [sheet];
    shadow.append(this.#root);
  }

  /** The element is the whole page, so it has the URL, the wheel and the clipboard. */
  get ownsPage() {
    return this.hasAttribute("owns-page");
  }

  get isDark() {
    const theme = this.getAttribute("theme");
    return theme === "dark" || (theme !== "light" && prefersDark.matches);
  }

  connectedCallback() {
    this.dataset.state = "empty";
    this.#listeners = new AbortController();
    const { signal } = this.#listeners;
    this.#listen(signal);
    compile("first").catch(() => {});
    initialized ??= init({ module_or_path: compile("ui") });
    this.#starting = initialized.then(() => {
      signal.throwIfAborted();
      const host = new Host(this);
      signal.addEventListener("abort", () => host.stop());
      return (this.#ui = new Ui(this.#root, host));
    });
    this.#starting.catch((error) => {
      if (signal.aborted) return;
      this.#root.textContent = `LiteLens could not start. It needs a browser with WebAssembly SIMD. (${error})`;
      this.changeState("error", this.#root.textContent);
    });
    this.#configure();
    this.#loadSource();
    if (this.ownsPage) this.#withUi((ui) => ui.followLink(location.hash.slice(1)));
  }

  disconnectedCallback() {
    this.#listeners.abort();
    this.download?.abort();
    this.#ui?.destroy();
    this.#ui = this.#starting = undefined;
    this.changeState("empty", "cancelled");
  }

  /** @param {string} name */
  attributeChangedCallback(name) {
    if (!this.#starting) return;
    if (name === "src") this.#loadSource();
    else this.#configure();
  }

  /**
   * Resolves once the graph is drawn.
   * @param {Blob | BufferSource | string | URL} source A file, its bytes, or its URL.
   * @returns {Promise<void>}
   */
  load(source) {
    if (!this.#starting) return Promise.reject(new Error("Add the element to the page first."));
    this.changeState("loading", "replaced by a later load");
    const loaded = new Promise((resolve, reject) => (this.#loading = { resolve: () => resolve(undefined), reject }));
    if (typeof source === "string" || source instanceof URL) {
      void this.fetchModel(String(source));
    } else {
      this.download?.abort();
      const file = source instanceof Blob ? source : new Blob([source]);
      this.#withUi((ui) => ui.open(file, source instanceof File ? source.name : "model"));
    }
    return loaded;
  }

  /** @param {number} index An op of the function that is shown. */
  select(index) {
    this.#withUi((ui) => ui.select(index));
  }

  /**
   * Where an op's node is in the viewport, or null if it has none.
   * @param {number} index
   */
  boundsOf(index) {
    const bounds = this.#ui?.boundsOf(index);
    return bounds ? new DOMRect(...bounds) : null;
  }

  /**
   * For the host.
   * @param {string} state
   * @param {string} message Why a load failed or was given up, or "" if it was not.
   */
  changeState(state, message) {
    this.dataset.state = state;
    if (state === "loading" && !message) return;
    // The keys then work at once.
    if (state === "ready" && this.ownsPage && document.activeElement === document.body) {
      this.#root.querySelector("canvas")?.focus({ focusVisible: false });
    }
    const loading = this.#loading;
    this.#loading = undefined;
    if (message) loading?.reject(new Error(message));
    else loading?.resolve();
    if (state === "error" || (state === "ready" && !message)) {
      queueMicrotask(() => this.dispatchEvent(new CustomEvent(state, { detail: state === "error" ? { message } : null })));
    }
  }

  /**
   * For the host.
   * @param {string} address
   * @param {string} [sample] What a link calls it, if it is a sample.
   */
  async fetchModel(address, sample) {
    this.download?.abort();
    const { signal } = (this.download = new AbortController());
    const name = address.split(/[?#]/)[0].split("/").at(-1) || "model";
    this.changeState("loading", "");
    this.#withUi((ui) => ui.fetching(name));
    try {
      const response = await fetch(address, { signal });
      if (!response.ok) throw new Error(`the server answered ${response.status}`);
      const file = await response.blob();
      this.#withUi((ui) => signal.aborted || ui.open(file, name, sample ?? new URL(address, document.baseURI).href));
    } catch (error) {
      const unreachable = "the network failed, or its server does not allow this page to read it (CORS)";
      const reason = error instanceof Error && !(error instanceof TypeError) ? error.message : unreachable;
      this.#withUi((ui) => signal.aborted || ui.fail(reason));
    }
  }

  /** @param {(ui: Ui) => unknown} action */
  #withUi(action) {
    // A failure to start is already on the screen.
    this.#starting?.then(action, () => {});
  }

  /** The page shows a failure, so nobody needs to catch it. */
  #open(/** @type {Blob | string} */ source) {
    this.load(source).catch(() => {});
  }

  #loadSource() {
    const source = this.getAttribute("src");
    if (source) this.#open(source);
  }

  #configure() {
    this.#root.className = this.isDark ? "root dark" : "root";
    this.#withUi((ui) => ui.configure(this.isDark, this.getAttribute("color-by")));
  }

  /** @param {AbortSignal} signal */
  #listen(signal) {
    const area = /** @type {HTMLElement} */ (this.ownsPage ? document.documentElement : this);
    const options = { signal };
    /** @param {DragEvent} event */
    const drag = (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      this.#root.toggleAttribute("data-dragging", event.type === "dragover");
      if (event.type !== "drop") return;
      event.stopPropagation();
      if (event.dataTransfer.files[0]) this.#open(event.dataTransfer.files[0]);
    };
    for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
      area.addEventListener(type, drag, { signal, capture: true });
    }
    area.addEventListener("paste", (event) => this.#paste(event), options);
    prefersDark.addEventListener("change", () => this.#configure(), options);
    addEventListener("beforeunload", (event) => this.#ui?.hasUnsavedEdits() && event.preventDefault(), options);
    if (this.ownsPage) {
      addEventListener("popstate", () => this.#withUi((ui) => ui.followLink(location.hash.slice(1))), options);
    }
  }

  /** @param {ClipboardEvent} event */
  #paste(event) {
    const [target] = event.composedPath();
    if (target instanceof HTMLElement && target.closest("input[type=search], input[type=text], .source")) return;
    const text = event.clipboardData?.getData("text/plain");
    const file = event.clipboardData?.files[0] ?? (text && new File([text], "pasted.mlir"));
    if (file) this.#open(file);
  }
}

if (!customElements.get("lite-lens")) customElements.define("lite-lens", LiteLens);
