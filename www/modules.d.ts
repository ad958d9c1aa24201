declare module "*.css" {
  const text: string;
  export default text;
}

/** `cargo xtask dist` defines it for `offline.js`. */
declare const RELEASE: { id: string; files: string[] };
