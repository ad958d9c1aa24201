import init, { handle } from "../target/bindings/compute-relaxed.js";
import { serveWorker } from "./serve-worker.js";

serveWorker(init, handle);
