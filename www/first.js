import init, { handle } from "../target/bindings/first.js";
import { serveWorker } from "./serve-worker.js";

serveWorker(init, handle);
