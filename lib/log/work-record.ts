import { seal, unseal } from "./sealed-json.ts";
import type { TableFiles } from "./table-lake.ts";

/** A small JSON file in a table's `work` folder. It only saves work, so a damaged one counts as absent. */
export class WorkRecord<T extends object> {
  readonly #name: string;
  readonly #folder: "work" | "heads";

  /** Give a record another name when its shape changes. One under `heads` keeps any sync from trusting the summary. */
  constructor(name: string, folder: "work" | "heads" = "work") {
    this.#folder = folder;
    this.#name = name;
  }

  async read(lake: TableFiles): Promise<T | undefined> {
    const content = await lake.store.read(this.path(lake));
    return content && unseal<T>(content);
  }

  write(lake: TableFiles, value: T): Promise<void> {
    return lake.store.overwrite(this.path(lake), seal(value));
  }

  delete(lake: TableFiles): Promise<void> {
    return lake.store.delete(this.path(lake));
  }

  protected path(lake: TableFiles): string {
    return `${lake.paths[this.#folder]}/${this.#name}.json`;
  }
}
