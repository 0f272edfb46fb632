import { TidemarkError } from "../../core/errors.ts";
import { type Keywords, type Refuse, readKeywords, squashed } from "./connection-keywords.ts";
import { useEntra, useNtlm } from "./driver-keywords.ts";

export interface ConnectionSettings {
  /** Where the string came from, for remedies to name. */
  settingName: string;
  server: string;
  /** Absent when the SQL Server Browser has to find the instance. */
  port?: number;
  instance?: string;
  database: string;
  login: Login;
  encrypt: boolean | "strict";
  trustServerCertificate: boolean;
  hostNameInCertificate?: string;
  connectTimeoutMs: number;
  applicationName: string;
  readOnlyIntent: boolean;
  multiSubnetFailover: boolean;
}

/** In the driver's own terms. */
export type Login =
  | { type: "default"; options: { userName: string; password: string } }
  | { type: "ntlm"; options: { domain: string; userName: string; password: string } }
  | { type: "azure-active-directory-default" | "azure-active-directory-msi-vm"; options: { clientId?: string } }
  | {
      type: "azure-active-directory-service-principal-secret";
      /** An empty tenant stands for the one that the server names. */
      options: { clientId: string; clientSecret: string; tenantId: string };
    };

export function parseConnectionString(text: string, settingName: string): ConnectionSettings {
  const refuse: Refuse = (problem, remedy = `Set it to a connection string such as: ${example}`) => {
    throw new TidemarkError("BAD_SETTING", { message: `${settingName} ${problem}.`, remedy });
  };
  const keywords = readKeywords(text, refuse);
  const flag = (value: string | undefined, keyword: string) =>
    booleans.get(squashed(value ?? "false")) ?? refuse(`needs True or False for ${keyword}`);
  const encrypt = keywords.encrypt ?? "true";
  const address = addressOf(keywords, refuse);
  const intent = squashed(keywords.applicationIntent ?? "readwrite");
  if (intent !== "readonly" && intent !== "readwrite") refuse("needs ReadOnly or ReadWrite for ApplicationIntent");

  return {
    settingName,
    ...address,
    database: keywords.database ?? refuse("names no database", "Add Database=NAME; to it."),
    login: loginOf(keywords, refuse),
    encrypt: squashed(encrypt) === "strict" ? "strict" : flag(encrypt, "Encrypt"),
    trustServerCertificate: flag(keywords.trustServerCertificate, "TrustServerCertificate"),
    hostNameInCertificate: certificateNameOf(keywords.hostNameInCertificate, address.server),
    connectTimeoutMs: connectSecondsOf(keywords, refuse) * 1000,
    applicationName: keywords.applicationName ?? "Tidemark",
    readOnlyIntent: intent === "readonly",
    multiSubnetFailover: flag(keywords.multiSubnetFailover, "MultiSubnetFailover"),
  };
}

const example = "Server=tcp:HOST,1433;Database=NAME;User Id=LOGIN;Password=SECRET";

const booleans = new Map([
  ...["true", "yes", "1", "mandatory"].map((word) => [word, true] as const),
  ...["false", "no", "0", "optional"].map((word) => [word, false] as const),
]);

function addressOf(keywords: Keywords, refuse: Refuse): Pick<ConnectionSettings, "server" | "port" | "instance"> {
  const address = keywords.server ?? refuse("names no server");
  if (/^(np:|lpc:|\(localdb\))/i.test(address)) {
    refuse("names a pipe, shared memory or LocalDB", "Enable TCP/IP on the server, and use Server=tcp:HOST,PORT.");
  }
  if (/^(tcp:)?[\w.-]+:\d+$/i.test(address)) refuse("has a colon before its port", "Use a comma: Server=HOST,PORT.");

  const bare = address.replace(/^tcp:\s*/i, "");
  const match = /^([\p{L}\d_.:()[\]-]+)(?:\\([\p{L}\d_$#-]+))?(?:\s*,\s*(\d+))?$/u.exec(bare);
  const [, host, instance = keywords.instance, port = keywords.port] =
    match ?? refuse("has a server that is not HOST, HOST,PORT or HOST\\INSTANCE");
  const server = /^(\.|\(local\))$/i.test(host) ? "localhost" : host.replace(/^\[(.*)\]$/, "$1");
  if (port === undefined) return instance ? { server, instance } : { server, port: 1433 };
  if (!/^\d+$/.test(port) || Number(port) < 1 || Number(port) > 65_535) refuse("has a port outside 1 to 65535");
  return { server, port: Number(port) };
}

/** JDBC takes a wildcard, as in the portal's string, where TLS needs a name that matches it. */
function certificateNameOf(name: string | undefined, server: string): string | undefined {
  if (!name?.startsWith("*.")) return name;
  const suffix = name.slice(1).toLowerCase();
  return server.toLowerCase().endsWith(suffix) ? undefined : server.split(".")[0] + suffix;
}

function connectSecondsOf({ connectTimeout = "30" }: Keywords, refuse: Refuse): number {
  if (!/^\d+$/.test(connectTimeout)) refuse("needs a number of seconds for Connection Timeout");
  // Zero means no limit, but a run has to end some time.
  return Math.min(Number(connectTimeout) || Infinity, 3600);
}

/** Most are meant for a person signing in. */
const unsupportedMethods = [
  "Password",
  "Integrated",
  "Interactive",
  "DeviceCodeFlow",
  "ServicePrincipalCertificate",
].map((name) => `ActiveDirectory${name}`);

function loginOf(keywords: Keywords, refuse: Refuse): Login {
  const clientId = keywords.clientId ?? keywords.user;
  const method = squashed(keywords.authentication ?? "sqlpassword");
  switch (method) {
    case "notspecified":
    case "sqlpassword":
      return passwordLogin(keywords, refuse);
    case "activedirectorydefault":
    case "activedirectoryworkloadidentity":
      return { type: "azure-active-directory-default", options: { clientId } };
    case "activedirectorymanagedidentity":
    case "activedirectorymsi":
      return { type: "azure-active-directory-msi-vm", options: { clientId } };
    case "activedirectoryserviceprincipal": {
      if (!clientId || !keywords.password) {
        return refuse("lacks a service principal's id or secret", "Add User Id=CLIENT_ID;Password=SECRET; to it.");
      }
      const [id, tenantId = keywords.tenantId ?? ""] = clientId.split("@");
      const options = { clientId: id, clientSecret: keywords.password, tenantId };
      return { type: "azure-active-directory-service-principal-secret", options };
    }
    default: {
      const name = unsupportedMethods.find((name) => squashed(name) === method);
      return refuse(
        name
          ? `asks for the Authentication method ${name}, which Tidemark lacks`
          : "asks for an unknown Authentication method",
        useEntra,
      );
    }
  }
}

function passwordLogin(keywords: Keywords, refuse: Refuse): Login {
  const { user, password, integratedSecurity = "", authenticationScheme = "" } = keywords;
  const isIntegrated = /^(true|yes|sspi)$/i.test(integratedSecurity);
  const scheme = isIntegrated && squashed(authenticationScheme);
  if (scheme === "javakerberos")
    refuse("asks for Kerberos, which Tidemark lacks", `Remove authenticationScheme. ${useNtlm}`);
  if (isIntegrated && !user) refuse("asks for Integrated Security, which the driver lacks", useNtlm);
  if (!user || !password) {
    return refuse(
      `has no ${user ? "Password" : "User Id"}`,
      "Give it User Id=LOGIN;Password=SECRET; or Authentication=ActiveDirectoryDefault;",
    );
  }
  const isQualified = user.includes("\\");
  if (!isQualified && scheme !== "ntlm") return { type: "default", options: { userName: user, password } };
  const [domain = "", userName] = isQualified ? user.split("\\") : [keywords.domain, user];
  return { type: "ntlm", options: { domain: domain.toUpperCase(), userName, password } };
}
