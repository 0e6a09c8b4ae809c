// scripts/check-javascript.sh says where these packages are.
const { configs } = require("@eslint/js");
const globals = require("globals");

module.exports = [
  configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" } },
  // What we ship also runs in browsers.
  { files: ["runtime-wasm/**"], languageOptions: { globals: globals["shared-node-browser"] } },
  { ignores: ["runtime-wasm/**"], languageOptions: { globals: globals.node } },
];
