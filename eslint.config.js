import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["dist", "target", "fuzz"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  { files: ["bench/*probe*.js"], languageOptions: { sourceType: "script" } },
  { files: ["*.js", "tests/**"], languageOptions: { globals: globals.node } },
];
