import init, { view } from "../target/bindings/worker.js";
import { serveWorker } from "./serve-worker.js";

serveWorker(init, view);
