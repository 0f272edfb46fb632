import { seal, unseal } from "./sealed-json.ts";
import type { TableFiles } from "./table-lake.ts";

/** A small JSON file in a table's `work` folder. It only saves work, so a damaged one counts as absent. */
export class WorkRecord<T extends object> {
  readonly #name: string;

  /** Give a record another name when its shape changes. */
  constructor(name: string) {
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
    return `${lake.paths.work}/${this.#name}.json`;
  }
}
