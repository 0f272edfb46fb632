import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import type { Environment } from "../config/configuration.ts";
import { TidemarkError } from "../core/errors.ts";

/** Whoever may change may also read. */
export type Access = "read" | "change";

export const keySettings: Record<Access, string> = { read: "TIDEMARK_READ_KEY", change: "TIDEMARK_CHANGE_KEY" };

const shortestKey = 16;

export class Keys {
  /** Those that no setting gave. They end with the process. */
  readonly made: Partial<Record<Access, string>> = {};
  readonly #digests: Record<Access, Buffer>;

  constructor(env: Environment) {
    const digestFor = (access: Access): Buffer => {
      const given = fromSetting(env, keySettings[access]);
      if (given) return digest(given);
      this.made[access] = randomBytes(24).toString("hex");
      return digest(this.made[access]);
    };
    this.#digests = { read: digestFor("read"), change: digestFor("change") };
    if (this.#digests.read.equals(this.#digests.change)) {
      throw badKey(keySettings.read, `is the same as ${keySettings.change}, so its holders could change the lake`);
    }
  }

  /** Digests are compared, so the time that this takes tells neither a key's length nor how much of it was right. */
  accessOf(key: string): Access | undefined {
    const given = digest(key);
    const [reads, changes] = [this.#digests.read, this.#digests.change].map((own) => timingSafeEqual(own, given));
    return changes ? "change" : reads ? "read" : undefined;
  }
}

function fromSetting(env: Environment, name: string): string | undefined {
  const key = env[name]?.trim();
  if (!key) return undefined;
  if (key.length < shortestKey) throw badKey(name, `has fewer than ${shortestKey} characters, so it could be guessed`);
  if (/[^!-~]/.test(key)) throw badKey(name, "has a space, or a character that an HTTP header cannot carry");
  return key;
}

function digest(key: string): Buffer {
  return createHash("sha256").update(key).digest();
}

function badKey(name: string, problem: string): TidemarkError {
  return new TidemarkError("BAD_SETTING", {
    message: `${name} ${problem}.`,
    remedy: `Set ${name} to the output of \`openssl rand -hex 24\`, or unset it to have a key made at each start.`,
  });
}
