// Keeps what Tidemark never runs, or seldom needs, out of the code that every start has to load.
import { readFileSync } from "node:fs";

/** The driver makes one credential for each Entra login, and asks it for one token. */
const identityOnDemand = `
  const onDemand = (name) => class {
    constructor(...settings) {
      this.getToken = async (scope) => new (await import("@azure/identity"))[name](...settings).getToken(scope);
    }
  };
  export const ClientSecretCredential = onDemand("ClientSecretCredential");
  export const DefaultAzureCredential = onDemand("DefaultAzureCredential");
  export const ManagedIdentityCredential = onDemand("ManagedIdentityCredential");`;

const replacements = [
  // Application Insights: instruments the whole process, and takes most of a second to load. No option turns it off.
  { file: /applicationinsights.out.src.main\.js$/, contents: "" },
  // Polls a Microsoft host for remote settings.
  {
    file: /monitor-opentelemetry-exporter.*configurationWorker\.js$/,
    contents: "export class ConfigurationWorker { shutdown() {} }",
  },
  // The driver's own copy of the identity library, which a password login has no use for.
  { file: /@azure.identity.dist.commonjs.index\.js$/, contents: identityOnDemand },
  // The driver needs dates only to bind them, and Tidemark binds text.
  { file: /@js-joda.core.dist.js-joda\.js$/, contents: "export const LocalDate = { ofYearDay() {} };" },
  // A copy of Node's streams, for browsers.
  { file: /readable-stream.lib.ours.index\.js$/, contents: 'module.exports = require("node:stream");' },
  // Tables of double-byte code pages, which are required on first use, and so can be files of their own.
  { file: /iconv-lite.encodings.tables.*\.json$/, loader: "copy" },
];

export const trim = {
  name: "trim",
  setup(bundler) {
    for (const { file, contents, loader } of replacements) {
      bundler.onLoad({ filter: file }, ({ path }) => ({ contents: contents ?? readFileSync(path), loader }));
      bundler.onEnd(({ metafile }) => {
        if (!metafile || Object.keys(metafile.inputs).some((path) => file.test(path))) return;
        throw new Error(`Nothing matches ${file}: check what this version of the library loads and calls.`);
      });
    }
  },
};
