// Fetches LiteLens's own files, once for all the elements on a page, and the user's model.
import { files } from "../target/bindings/files.js";

/** @type {Map<string, Promise<any>>} */
const downloads = new Map();

/** @param {string} name */
export function siteUrl(name) {
  return Object.hasOwn(files, name) ? files[/** @type {keyof typeof files} */ (name)].href : undefined;
}

/**
 * @template T
 * @param {string} name
 * @param {(url: string) => Promise<T>} load
 * @returns {Promise<T>}
 */
function once(name, load) {
  let download = downloads.get(name);
  if (!download) {
    downloads.set(name, (download = load(siteUrl(name) ?? name)));
    download.catch(() => downloads.delete(name));
  }
  return download;
}

/** @param {string} name */
export const compile = (name) => once(`${name}.wasm`, (url) => WebAssembly.compileStreaming(fetch(url)));

/** @param {string} name */
export const importScript = (name) => once(`${name}.js`, (url) => import(url));

/**
 * A worker's script must have the page's origin, which a Blob does.
 * @param {string} name
 */
export const workerScript = (name) =>
  once(`${name}.js`, async (url) => URL.createObjectURL(new Blob([await download(url)], { type: "text/javascript" })));

/**
 * Fails with a reason for the user.
 * @param {string} url
 * @param {AbortSignal} [signal]
 */
export async function download(url, signal) {
  const response = await fetch(url, { signal }).catch(async () => {
    // A browser hides why a fetch failed. If the server answers a request that needs no
    // permission, then the permission is what was missing.
    const isReachable = await fetch(url, { method: "HEAD", mode: "no-cors", signal }).then(() => true, () => false);
    throw new Error(
      isReachable
        ? "its server answers, but does not let this page read the answer (CORS). It must send Access-Control-Allow-Origin"
        : "the network failed, or this page may not connect to that server",
    );
  });
  if (!response.ok) throw new Error(`the server answered ${response.status}${response.status === 404 ? ", not found" : ""}`);
  return response.blob().catch(() => Promise.reject(new Error("the network failed during the download")));
}

/**
 * Whether the browser knows an instruction that takes `operands` vectors and gives one.
 * @param {number[]} opcode
 * @param {number} operands
 */
function hasVectorInstruction(opcode, operands) {
  const body = [0, ...Array(operands).fill([0x20, 0]).flat(), 0xfd, ...opcode, 0x0b];
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0, 1, 6, 1, 0x60, 1, 0x7b, 1, 0x7b, 3, 2, 1, 0];
  const module = Uint8Array.of(...header, 10, body.length + 2, 1, body.length, ...body);
  return typeof WebAssembly === "object" && WebAssembly.validate(module);
}

/** `v128.not` */
export const hasSimd = () => hasVectorInstruction([0x4d], 1);
/** `f32x4.relaxed_madd` */
export const hasRelaxedSimd = () => hasVectorInstruction([0x85, 2], 3);
