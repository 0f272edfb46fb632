import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import type { HttpResponse } from "./messages.ts";

/** One document, since a browser would not send the function key along with a request for a script. */
export async function statusPage(): Promise<HttpResponse> {
  const [html, style, script] = await Promise.all(["index.html", "style.css", "main.js"].map(readBuilt));
  const policy = [
    "default-src 'none'",
    `script-src ${hashOf(script)}`,
    `style-src ${hashOf(style)}`,
    "connect-src 'self'",
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // The browser then refuses to take any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ];
  return {
    headers: {
      "content-type": "text/html; charset=utf-8",
      "content-security-policy": policy.join("; "),
      // The address that opens the page may hold a key.
      "referrer-policy": "no-referrer",
    },
    body: html.replace("</head>", () => `<style>${style}</style><script type="module">${script}</script></head>`),
  };
}

function readBuilt(name: string): Promise<string> {
  return readFile(createRequire(import.meta.url).resolve(`#page/${name}`), "utf8");
}

function hashOf(content: string): string {
  return `'sha256-${createHash("sha256").update(content).digest("base64")}'`;
}
