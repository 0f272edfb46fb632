// Fills the folder that azd deploys with exactly what runs.
import { cpSync, readdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

const staged = ".deploy";

// A misnamed file goes too: the app then refuses to run, where without it no column would be hidden.
const configuration = readdirSync(".").filter((name) => /^\.?tidemark\.ya?ml(\.txt)?$/i.test(name));

const paths = [
  "host.json",
  "package.json",
  ...configuration,
  "dist",
  // The WebAssembly packages cannot be bundled.
  ...["package.json", "LICENSE", "THIRD_PARTY_NOTICES.md", "dist/core"].map(
    (name) => `node_modules/compress-utils/${name}`,
  ),
  "node_modules/compress-utils/dist/algorithms/snappy/compress",
  ...["package.json", "LICENSE_APACHE", "LICENSE_MIT", "node"].map((name) => `node_modules/parquet-wasm/${name}`),
  ...["package.json", "LICENSE", "index.js", "index.wasm"].map((name) => `node_modules/roaring-wasm/${name}`),
];

/** Types, source maps, and the command with its chunks. */
const unneeded = /\.(d\.ts|map)$|^cli(-.*)?\.js$/;

rmSync(staged, { recursive: true, force: true });
for (const path of paths) {
  cpSync(realpathSync(path), join(staged, path), { recursive: true, filter: (file) => !unneeded.test(basename(file)) });
}
writeFileSync(join(staged, ".funcignore"), "# Without this file, azd may leave node_modules out.\n");
