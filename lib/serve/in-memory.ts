// One process needs no storage to share work. After a restart, the first tick posts every backlog again.
import type { Lease, Leases, Task, TaskBoard } from "../work/backend.ts";

export class MemoryTaskBoard implements TaskBoard {
  readonly #tasks = new Map<string, Task>();

  async list(): Promise<Task[]> {
    return [...this.#tasks.values()].sort((a, b) => a.lastTurnMs - b.lastTurnMs);
  }

  async put(task: Task): Promise<void> {
    this.#tasks.set(task.id, task);
  }

  async update(task: Task): Promise<boolean> {
    if (!this.#tasks.has(task.id)) return false;
    this.#tasks.set(task.id, task);
    return true;
  }

  async remove(task: Task): Promise<void> {
    this.#tasks.delete(task.id);
  }
}

export class MemoryLeases implements Leases {
  readonly #held = new Set<{ pool: string }>();

  claim(name: string): Promise<Lease | undefined> {
    return this.claimPlace(`claim ${name}`, 1);
  }

  async claimPlace(pool: string, size: number): Promise<Lease | undefined> {
    if (this.#taken(pool) >= size) return undefined;
    const place = { pool };
    this.#held.add(place);
    return { isLost: () => false, release: async () => void this.#held.delete(place) };
  }

  async placesTaken(pool: string): Promise<number> {
    return this.#taken(pool);
  }

  #taken(pool: string): number {
    return [...this.#held].filter((place) => place.pool === pool).length;
  }
}
