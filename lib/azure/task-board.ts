import type { ContainerClient } from "@azure/storage-blob";
import type { Task, TaskBoard } from "../work/backend.ts";
import { creating, unless } from "./work-storage.ts";

const folder = "tasks/";

/** One empty blob a task. All of it is in the blob's metadata, so one listing reads the whole board. */
export class BlobTaskBoard implements TaskBoard {
  readonly #container: ContainerClient;

  constructor(container: ContainerClient) {
    this.#container = container;
  }

  async list(): Promise<Task[]> {
    const tasks = (await unless([404], ({ abortSignal }) => this.#readAll(abortSignal))) ?? [];
    return tasks.sort((a, b) => a.lastTurnMs - b.lastTurnMs);
  }

  async put(task: Task): Promise<void> {
    await creating(this.#container, (options) =>
      this.#blob(task).upload("", 0, { ...options, metadata: encode(task) }),
    );
  }

  async update(task: Task): Promise<boolean> {
    return (await unless([404], (options) => this.#blob(task).setMetadata(encode(task), options))) !== undefined;
  }

  async remove(task: Task): Promise<void> {
    await unless([404], (options) => this.#blob(task).delete(options));
  }

  async #readAll(abortSignal: AbortSignal): Promise<Task[]> {
    const tasks: Task[] = [];
    for await (const { metadata } of this.#container.listBlobsFlat({
      prefix: folder,
      includeMetadata: true,
      abortSignal,
    })) {
      if (metadata?.task) tasks.push(JSON.parse(Buffer.from(metadata.task, "base64").toString()));
    }
    return tasks;
  }

  #blob(task: Task) {
    return this.#container.getBlockBlobClient(folder + task.id);
  }
}

/** Metadata travels in headers, which hold ASCII only. */
function encode(task: Task): Record<string, string> {
  return { task: Buffer.from(JSON.stringify(task)).toString("base64") };
}
