import { readdirSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { build } from "esbuild";
import { codePagesOnFirstUse, expectStubsUsed, trim } from "./trim.mjs";

/** `core` is what each loads in any case. */
const programs = [
  { out: "functions", in: "functions/app.ts", core: "functions/app.ts" },
  { out: "cli", in: "lib/cli/main.ts", core: "lib/cli/program.ts" },
  { out: "thread", in: "lib/lanes/thread.ts", core: "lib/lanes/thread.ts" },
];

/**
 * Modules share a chunk only if the very same import()s reach them, and each chunk costs a start about a millisecond.
 * So every import() of the project's own code is made to reach all of the core.
 */
const inOneChunk = (core) => ({
  name: "in-one-chunk",
  setup(bundler) {
    bundler.onResolve({ filter: /\.ts$/ }, ({ kind, path, resolveDir }) =>
      kind === "dynamic-import" ? { path: resolve(resolveDir, path), namespace: "with-core" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "with-core" }, ({ path }) => ({
      contents: `import ${JSON.stringify(resolve(core))}; export * from ${JSON.stringify(path)};`,
      resolveDir: ".",
    }));
  },
});

/** To import a CommonJS package, Node first scans all its text for exports. To require it takes no scan. */
const required = {
  name: "required",
  setup(bundler) {
    const filter = /^(parquet|roaring)-wasm$/;
    bundler.onResolve({ filter }, ({ path, kind }) =>
      kind === "require-call" ? { path, external: true } : { path, namespace: "required" },
    );
    bundler.onLoad({ filter, namespace: "required" }, ({ path }) => ({
      contents: `module.exports = require("${path}");`,
    }));
  },
};

// A few bundled chunks start several times faster than thousands of files in node_modules.
const bundle = ({ core, ...entry }) =>
  build({
    entryPoints: [entry],
    outdir: "dist",
    // infra/stage.mjs knows the command's chunks by their names.
    chunkNames: `chunks/${entry.out}-[name]-[hash]`,
    assetNames: "chunks/[name]-[hash]",
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    // The Functions worker supplies the first; the others find files beside their own code.
    external: ["@azure/functions-core", "compress-utils", "parquet-wasm", "roaring-wasm"],
    // It is a copy of Node's streams, for browsers.
    alias: { "readable-stream": "node:stream" },
    plugins: [required, trim, codePagesOnFirstUse, inOneChunk(core)],
    metafile: true,
    // Nothing sends a form, and Azure's libraries would load all of Node's fetch client just to ask whether a body is one.
    define: { FormData: "undefined" },
    // Less text to read at each start. Names stay, for stack traces.
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 240,
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
    logLevel: "warning",
  });
const built = await Promise.all(programs.map(bundle));
expectStubsUsed(built.flatMap(({ metafile }) => Object.keys(metafile.inputs)));

// Chunks of earlier builds would be deployed too. The current ones stay, since a running test may be loading them.
for (const file of readdirSync("dist/chunks").map((name) => `dist/chunks/${name}`)) {
  if (!built.some(({ metafile }) => metafile.outputs[file])) rmSync(file);
}

// The status page, which the HTTP function serves as one document.
await build({
  entryPoints: ["lib/page/index.html", "lib/page/style.css", "lib/page/main.ts"],
  outdir: "dist/page",
  bundle: true,
  format: "esm",
  loader: { ".html": "copy" },
  logLevel: "warning",
});
