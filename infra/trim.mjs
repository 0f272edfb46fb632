// Keeps what Tidemark never runs, or seldom needs, out of the code that every start has to load.
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { build } from "esbuild";

/** By the end of the path of the file that each replaces. `only({…})` throws when it is asked for any other member. */
const stubs = {
  // Instruments the whole process, and takes most of a second to load. No option turns it off.
  "applicationinsights/out/src/main.js": "module.exports = only({});",
  // Polls a Microsoft host for remote settings. No option turns it off.
  "_configuration/configurationWorker.js": "export function ConfigurationWorker() { return only({ shutdown() {} }); }",
  // The driver needs dates only to bind them, and Tidemark binds text.
  "@js-joda/core/dist/js-joda.js": "module.exports = only({ LocalDate: only({ ofYearDay: () => only({}) }) });",
  // The driver's own copy, which a password login has no use for. Any other login asks one credential for one token.
  "@azure/identity/dist/commonjs/index.js": `module.exports = new Proxy({}, { get: (_, name) => function (...settings) {
    return only({ getToken: async (scope) => new (await import("@azure/identity"))[name](...settings).getToken(scope) });
  } });`,
};

const only = (stub) => `const only = (members) => new Proxy(members, { get(_, name) {
  if (name in members) return members[name];
  throw new Error("infra/trim.mjs left ${stub} out of this build, but it was asked for " + String(name) + ".");
} });`;

const endingIn = (file) => new RegExp(`${file.replaceAll("/", ".")}$`);

/** Takes the paths of all files that were bundled. */
export function expectStubsUsed(inputs) {
  const unused = Object.keys(stubs).find((stub) => !inputs.some((path) => endingIn(stub).test(path)));
  if (unused) throw new Error(`Nothing matches ${unused}: check what this version of the library loads and calls.`);
}

export const trim = {
  name: "trim",
  setup(bundler) {
    for (const [stub, code] of Object.entries(stubs)) {
      bundler.onLoad({ filter: endingIn(stub) }, () => ({ contents: only(stub) + code }));
    }
    // The driver wants one function of it, and would load Azure's HTTP library with that.
    bundler.onResolve({ filter: /^@azure.core-auth$/ }, ({ path, importer }) => {
      if (!/node_modules.tedious.lib/.test(importer)) return undefined;
      return { path: join(dirname(createRequire(importer).resolve(path)), "tokenCredential.js") };
    });
  },
};

/** Code pages are needed only for `varchar` outside ASCII, and then in the middle of a row, where no import can be awaited. */
export const codePagesOnFirstUse = {
  name: "code-pages",
  setup(bundler) {
    bundler.onResolve({ filter: /^iconv-lite$/ }, ({ resolveDir }) => ({
      // The driver has a version of its own.
      path: /node_modules.tedious/.test(resolveDir) ? "driver-code-pages.cjs" : "code-pages.cjs",
      namespace: "first-use",
      pluginData: resolveDir,
    }));
    bundler.onLoad({ filter: /./, namespace: "first-use" }, ({ path, pluginData }) => ({
      contents: `for (const name of ["decode", "encode"]) exports[name] = (...input) => require("${path}")[name](...input);`,
      pluginData,
    }));
    bundler.onResolve({ filter: /./, namespace: "first-use" }, ({ path, pluginData }) => ({
      path,
      namespace: "own-file",
      pluginData,
    }));
    bundler.onLoad({ filter: /./, namespace: "own-file" }, async ({ pluginData: resolveDir }) => {
      const stdin = { contents: 'export { decode, encode } from "iconv-lite";', resolveDir };
      const { outputFiles } = await build({
        stdin,
        bundle: true,
        platform: "node",
        minifyWhitespace: true,
        write: false,
      });
      return { contents: outputFiles[0].contents, loader: "copy" };
    });
  },
};
