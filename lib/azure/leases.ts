import type { BlockBlobClient, ContainerClient } from "@azure/storage-blob";
import { digest, type Lease, type Leases } from "../work/backend.ts";
import { creating, unless } from "./work-storage.ts";

/** How soon the work of a dead instance is free again. */
const leaseSeconds = 30;

/** Each is the lease of an empty blob, so it holds across instances. */
export class BlobLeases implements Leases {
  readonly #container: ContainerClient;

  constructor(container: ContainerClient) {
    this.#container = container;
  }

  claim(name: string): Promise<Lease | undefined> {
    return this.#acquire(`claims/${digest(name)}`);
  }

  async claimPlace(pool: string, size: number): Promise<Lease | undefined> {
    for (let place = 0; place < size; place++) {
      const lease = await this.#acquire(`${poolFolder(pool)}${place}`);
      if (lease) return lease;
    }
    return undefined;
  }

  async placesTaken(pool: string): Promise<number> {
    const count = async (options: object): Promise<number> => {
      let taken = 0;
      for await (const { properties } of this.#container.listBlobsFlat({ ...options, prefix: poolFolder(pool) })) {
        if (properties.leaseState === "leased") taken++;
      }
      return taken;
    };
    return (await unless([404], count)) ?? 0;
  }

  async #acquire(path: string): Promise<Lease | undefined> {
    const blob = this.#container.getBlockBlobClient(path);
    // A leased blob refuses the write, and its holder may delete it between the two requests.
    if (!(await creating(this.#container, (options) => blob.upload("", 0, options), [409, 412]))) return undefined;
    // One client proposes one id, so a second try gets the lease that a first, unanswered one took.
    const client = blob.getBlobLeaseClient();
    const lease = await unless([404, 409], (options) => client.acquireLease(leaseSeconds, options));
    return lease?.leaseId ? keepRenewing(blob, lease.leaseId) : undefined;
  }
}

function poolFolder(pool: string): string {
  return `pools/${digest(pool)}/`;
}

function keepRenewing(blob: BlockBlobClient, leaseId: string): Lease {
  let isLost = false;
  const client = blob.getBlobLeaseClient(leaseId);
  const renew = async (): Promise<void> => {
    if (!(await unless([404, 409, 412], (options) => client.renewLease(options)))) isLost = true;
  };
  // After an outage, the next renewal tells whether the lease survived it.
  const timer = setInterval(() => renew().catch(() => {}), (leaseSeconds * 1000) / 3).unref();
  return {
    isLost: () => isLost,
    async release() {
      clearInterval(timer);
      // A lease that cannot be released runs out by itself.
      await unless([], (options) => blob.delete({ ...options, conditions: { leaseId } })).catch(() => {});
    },
  };
}
