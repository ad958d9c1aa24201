/**
 * Runs a worker: the first message is its compiled module, and each later one goes to `handle`.
 * A number that it posts is progress, and a string is why it crashed.
 * @param {(options: {module_or_path: WebAssembly.Module}) => Promise<unknown>} init
 * @param {(message: unknown[], progress: (done: number) => void) => unknown[]} handle
 */
export function serveWorker(init, handle) {
  /** @type {Promise<unknown> | undefined} */
  let started;
  addEventListener("message", async ({ data }) => {
    try {
      if (data instanceof WebAssembly.Module) {
        await (started = init({ module_or_path: data }));
        return;
      }
      await started;
      const reply = handle(data, (done) => postMessage(done));
      const transfer = reply.flatMap((part) => (part instanceof Uint8Array ? [part.buffer] : []));
      postMessage(reply, { transfer });
    } catch (error) {
      console.error(error);
      postMessage("the worker ran out of memory or met a bug");
    }
  });
}
