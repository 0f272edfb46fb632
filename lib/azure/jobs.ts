import { json } from "node:stream/consumers";
import type { ContainerClient } from "@azure/storage-blob";
import { isJobId, type Job, type Jobs } from "../work/jobs.ts";
import { creating, unless } from "./work-storage.ts";

export class BlobJobs implements Jobs {
  readonly #container: ContainerClient;

  constructor(container: ContainerClient) {
    this.#container = container;
  }

  async read(id: string): Promise<Job | undefined> {
    if (!isJobId(id)) return undefined;
    return unless([404], async (options) => {
      const body = (await this.#blob(id).download(0, undefined, options)).readableStreamBody;
      return body && (json(body) as Promise<Job>);
    });
  }

  async write(job: Job): Promise<void> {
    const content = Buffer.from(JSON.stringify(job));
    await creating(this.#container, (options) => this.#blob(job.id).upload(content, content.length, options));
  }

  #blob(id: string) {
    return this.#container.getBlockBlobClient(`jobs/${id}.json`);
  }
}
