import { createRequire } from "node:module";
import { resolve } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { expectStubsUsed, trim } from "../../infra/trim.mjs";

const bundle = (contents: string) =>
  build({
    stdin: { contents, resolveDir: resolve("node_modules") },
    bundle: true,
    platform: "node",
    write: false,
    logLevel: "silent",
    // The real credentials are never made here.
    external: ["@azure/identity"],
    plugins: [trim],
  });

const exporter = "./@azure/monitor-opentelemetry-exporter/dist/esm";

test.for([
  ["main.js", "useAzureMonitor", `require("applicationinsights/out/src/main.js").useAzureMonitor`],
  [
    "js-joda.js",
    "of",
    `require("tedious/lib/data-types/date.js").generateParameterData({ value: new Date() }, {}).next()`,
  ],
  [
    "configurationWorker.js",
    "poll",
    `new (require("${exporter}/_configuration/configurationWorker.js").ConfigurationWorker)().poll`,
  ],
  [
    "index.js",
    "authenticate",
    `new (require("./@azure/identity/dist/commonjs/index.js").AnyCredential)().authenticate`,
  ],
])("the stub of %s throws, naming itself, when it is asked for %s", async ([stub, member, use]) => {
  const [{ text }] = (await bundle(`globalThis.unreached = ${use};`)).outputFiles;
  const run = () => new Function("require", "exports", "module", text)(createRequire(import.meta.url), {}, {});
  expect(run).toThrow(
    new RegExp(`^infra/trim.mjs left \\S+/${stub} out of this build, but it was asked for ${member}\\.$`),
  );
});

test("the build fails when a file that it replaces is no longer loaded", () => {
  expect(() => expectStubsUsed(["lib/cli/main.ts"])).toThrow("Nothing matches applicationinsights/out/src/main.js");
});
