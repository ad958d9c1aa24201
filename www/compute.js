import init, { handle } from "../target/bindings/compute.js";
import { serveWorker } from "./serve-worker.js";

serveWorker(init, handle);
