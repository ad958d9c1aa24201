export { default as init, SidePanel } from "../target/bindings/side.js";
