import init, { compute } from "../target/bindings/worker.js";
import { serveWorker } from "./serve-worker.js";

serveWorker(init, compute);
