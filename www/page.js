// What the element learns from the page around it, and what it does when it is the whole page.

/** @type {OffscreenCanvasRenderingContext2D | null | undefined} */
let pixel;

/**
 * Sites switch themes in many ways, but a dark one always has light text.
 * @param {Element} element
 */
export function isOnDarkPage(element) {
  pixel ??= new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  if (!pixel) return false;
  pixel.reset();
  pixel.fillStyle = getComputedStyle(element).color;
  pixel.fillRect(0, 0, 1, 1);
  const [red, green, blue] = pixel.getImageData(0, 0, 1, 1).data;
  return red + green + blue > 3 * 140;
}

/**
 * The MLIR between the element's tags, if there is any.
 * @param {Element} element
 */
export function inlineModel(element) {
  const stray = [...element.querySelectorAll("*")].find((child) => child instanceof HTMLUnknownElement);
  if (stray) {
    throw new Error(`The browser read \`<${stray.localName}>\` in the MLIR as a tag. Put the text in \`<script type="text/mlir">\`.`);
  }
  return element.textContent.trim() ? new File([element.textContent], "inline.mlir") : undefined;
}

/** Waits for the first graph, or else a while, so that it delays nothing. */
export function keepForOffline(/** @type {Element} */ element) {
  const register = () => navigator.serviceWorker?.register("offline.js").catch(() => {});
  const idle = setTimeout(() => element.matches("[data-state=loading]") || register(), 5000);
  element.addEventListener("ready", () => (clearTimeout(idle), setTimeout(register, 2000)), { once: true });
}

/**
 * When the control that has the focus is removed, the browser gives it to the body, where our keys
 * do nothing.
 * @param {HTMLElement} root
 */
export function keepFocus(root) {
  /** @type {{control: Element, heir: HTMLElement | null} | undefined} */
  let last;
  root.addEventListener("focusin", ({ target }) => {
    const control = /** @type {Element} */ (target);
    last = { control, heir: control.closest(".menu")?.querySelector("button") ?? control.closest(".panel") ?? root.querySelector("canvas") };
  });
  root.addEventListener("focusout", ({ target }) => setTimeout(() => last?.control === target && !last.control.matches(":focus") && (last = undefined)));
  new MutationObserver(() => {
    if (last && !last.control.isConnected && document.activeElement === document.body) last.heir?.focus({ preventScroll: true, focusVisible: false });
  }).observe(root, { childList: true, subtree: true });
}
