// Defines <lite-lens>. The UI itself is Rust: see app/src/ui.
import init, { Ui } from "../target/bindings/ui.js";
import { compile, download, hasSimd } from "./downloads.js";
import { Host } from "./host.js";
import { inlineModel, isOnDarkPage, keepFocus, keepForOffline } from "./page.js";
import styles from "./styles.css";

const sheet = new CSSStyleSheet();
sheet.replaceSync(styles);
const SETTINGS = ["target", "color-by", "function", "op", "panels"];
/** @type {Promise<unknown> | undefined} */
let initialized;

export class LiteLens extends HTMLElement {
  static observedAttributes = ["src", "theme", ...SETTINGS];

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
    // Its colour is the page's, and has a transition, so it tells when the page's theme changes.
    const probe = Object.assign(document.createElement("span"), { className: "probe" });
    probe.ontransitionend = () => this.#configure();
    shadow.append(this.#root, probe);
    keepFocus(this.#root);
  }

  /** The element is the whole tab, so it has the URL, the wheel and the keys. */
  get ownsPage() {
    return this.hasAttribute("owns-page") && window === top;
  }

  get isDark() {
    const theme = this.getAttribute("theme");
    return theme === "dark" || (theme !== "light" && isOnDarkPage(this));
  }

  connectedCallback() {
    this.dataset.state = "empty";
    this.#listeners = new AbortController();
    if (this.hasAttribute("owns-page")) {
      const known = ["compact", ...LiteLens.observedAttributes];
      new URLSearchParams(location.search).forEach((value, name) => known.includes(name) && this.setAttribute(name, value));
    }
    if (this.ownsPage) {
      keepForOffline(this);
      this.#loadOwnSource();
      this.#withUi((ui) => ui.followLink(location.hash.slice(1)));
      this.#withUi((ui) => ui.rehearse());
      return;
    }
    const sight = new IntersectionObserver((entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      sight.disconnect();
      if (!this.#starting) this.#loadOwnSource();
    });
    const content = new MutationObserver(() => this.#starting && !this.getAttribute("src") && this.#loadOwnSource());
    sight.observe(this);
    content.observe(this, { childList: true, characterData: true, subtree: true });
    this.#listeners.signal.onabort = () => [sight, content].forEach((observer) => observer.disconnect());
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
    if (name === "src") this.#loadOwnSource();
    else this.#configure();
  }

  #start() {
    if (this.#starting) return;
    const { signal } = this.#listeners;
    this.#listen(signal);
    this.#starting = (async () => {
      if (!hasSimd()) {
        throw new Error("LiteLens needs WebAssembly SIMD, which this browser lacks or has turned off. Use a current Chrome, Firefox or Safari.");
      }
      compile("first").catch(() => {});
      await (initialized ??= init({ module_or_path: compile("ui") })).catch((error) => {
        initialized = undefined;
        throw new Error(`LiteLens could not be downloaded or started. Reload the page to try again. (${error})`);
      });
      signal.throwIfAborted();
      const host = new Host(this);
      signal.addEventListener("abort", () => host.stop());
      this.#root.textContent = "";
      return (this.#ui = new Ui(this.#root, host));
    })();
    this.#configure();
  }

  /**
   * Resolves once the graph is drawn.
   * @param {Blob | BufferSource | string | URL} source A file, its bytes, or its URL.
   * @returns {Promise<void>}
   */
  load(source) {
    if (!this.isConnected) return Promise.reject(new Error("Add the element to the page first."));
    this.#start();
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
    // No link can name a `blob:` URL, and a `data:` URL is the model itself.
    const isPrivate = !sample && /^\s*(blob|data):/i.test(address);
    const name = isPrivate ? "" : (sample ?? address.split(/[?#]/)[0].split("/").at(-1));
    this.changeState("loading", "");
    this.#withUi((ui) => signal.aborted || ui.fetching(name || "model"));
    try {
      const file = await download(address, signal);
      const url = isPrivate ? undefined : (sample ?? new URL(address, document.baseURI).href);
      this.#withUi((ui) => signal.aborted || ui.open(file, name || "model", url));
    } catch (error) {
      this.#withUi((ui) => signal.aborted || ui.fail(/** @type {Error} */ (error).message));
    }
  }

  /**
   * For the host.
   * @param {string} message
   */
  showError(message) {
    this.#withUi((ui) => ui.showError(message));
  }

  /** @param {(ui: Ui) => unknown} action */
  #withUi(action) {
    const { signal } = this.#listeners;
    this.#starting?.then(action, ({ message }) => {
      if (signal.aborted || this.dataset.state === "error") return;
      this.#root.replaceChildren(Object.assign(document.createElement("p"), { className: "failure", role: "alert", textContent: message }));
      this.changeState("error", message);
    });
  }

  /** The page shows a failure, so nobody needs to catch it. */
  #open(/** @type {Blob | string} */ source) {
    this.load(source).catch(() => {});
  }

  #loadOwnSource() {
    this.#start();
    try {
      const source = this.getAttribute("src") || inlineModel(this);
      if (source) this.#open(source);
    } catch (error) {
      this.#withUi((ui) => ui.fail(/** @type {Error} */ (error).message));
    }
  }

  #configure() {
    const theme = this.isDark ? "dark" : "light";
    this.#root.className = `root ${theme} ${this.ownsPage ? "owner" : "guest"}`;
    this.#withUi((ui) => {
      ui.setAttribute("theme", theme);
      for (const name of SETTINGS) ui.setAttribute(name, this.getAttribute(name) ?? "");
    });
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
      const files = [...event.dataTransfer.files];
      const inputs = files.filter(({ name }) => /\.(npy|npz|png|jpe?g)$/i.test(name));
      const labels = files.filter(({ name }) => /\.csv$/i.test(name));
      const model = files.find((file) => !inputs.length || ![...inputs, ...labels].includes(file));
      const attach = () => inputs.length && this.#withUi((ui) => ui.attachSamples([...inputs, ...labels]));
      if (model) this.load(model).then(attach, () => {});
      else attach();
    };
    for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
      area.addEventListener(type, drag, { signal, capture: true });
    }
    area.addEventListener("paste", (event) => this.#paste(event), options);
    addEventListener("beforeunload", (event) => this.#ui?.hasUnsavedEdits() && event.preventDefault(), options);
    if (this.ownsPage) {
      addEventListener("popstate", ({ state }) => this.#withUi((ui) => ui.followLink(location.hash.slice(1), state)), options);
    }
  }

  /** @param {ClipboardEvent} event */
  #paste(event) {
    const [target] = event.composedPath();
    if (target instanceof HTMLElement && target.closest("input[type=search], input[type=text], textarea, .source")) return;
    const text = event.clipboardData?.getData("text/plain");
    const file = event.clipboardData?.files[0] ?? (text && new File([text], "pasted.mlir"));
    if (file) this.#open(file);
  }
}

if (!customElements.get("lite-lens")) customElements.define("lite-lens", LiteLens);
