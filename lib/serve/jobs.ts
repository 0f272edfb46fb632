import { mapAtOnce } from "../core/at-once.ts";
import { dayMs } from "../core/runtime.ts";
import { filesIn, type Store } from "../core/store.ts";
import { seal, unseal } from "../log/sealed-json.ts";
import { isJobId, type Job, type Jobs } from "../work/jobs.ts";

/** No source's folder has a hyphen in its name. */
const folder = "tidemark-work/jobs";

/** As long as Azure keeps them. */
const keptMs = 30 * dayMs;

/** In the lake, so that work that was accepted outlasts the process. */
export class LakeJobs implements Jobs {
  readonly #store: Store;
  readonly #onEnd: (job: Job) => void;

  constructor(store: Store, onEnd: (job: Job) => void) {
    this.#store = store;
    this.#onEnd = onEnd;
  }

  async read(id: string): Promise<Job | undefined> {
    return isJobId(id) ? this.#readFile(`${folder}/${id}.json`) : undefined;
  }

  async write(job: Job): Promise<void> {
    await this.#store.overwrite(`${folder}/${job.id}.json`, seal(job));
    if (job.endedAt) this.#onEnd(job);
  }

  async unfinished(): Promise<Job[]> {
    const jobs = await mapAtOnce(await filesIn(this.#store, folder), ({ path }) => this.#readFile(path));
    return jobs.filter((job): job is Job => job !== undefined && !job.endedAt);
  }

  async deleteOld(nowMs: number): Promise<void> {
    const old = (await filesIn(this.#store, folder)).filter(({ modifiedAtMs }) => nowMs - modifiedAtMs > keptMs);
    await mapAtOnce(old, ({ path }) => this.#store.delete(path));
  }

  async #readFile(path: string): Promise<Job | undefined> {
    const content = await this.#store.read(path);
    return content && unseal<Job>(content);
  }
}
