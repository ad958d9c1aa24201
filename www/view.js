import init, { handle } from "../target/bindings/view.js";
import { serveWorker } from "./serve-worker.js";

serveWorker(init, handle);
