import { randomBytes, randomUUID } from "node:crypto";
import { mkdtemp, readdir, rm, stat, utimes, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect } from "node:util";
import { BlobServiceClient, ContainerSASPermissions } from "@azure/storage-blob";
import { afterAll, describe, expect, test } from "vitest";
import type { Store } from "../../lib/core/store.ts";
import { folderError } from "../../lib/store/folder-errors.ts";
import { openStore } from "../../lib/store/open-store.ts";
import { startAzurite } from "../harness/azurite.ts";
import { countingStore } from "../harness/counting-store.ts";
import { memoryStore } from "../harness/memory-store.ts";

const azurite = await startAzurite();
const storage = azurite.connectionString;
const service = BlobServiceClient.fromConnectionString(storage);
const scratch = await mkdtemp(join(tmpdir(), "tidemark-store-"));
afterAll(() => Promise.all([azurite.close(), rm(scratch, { recursive: true })]));

async function sasUrl(permissions: string, { create = true, expiresOn = new Date(Date.now() + 3_600_000) } = {}) {
  const container = service.getContainerClient(randomUUID());
  if (create) await container.create();
  return container.generateSasUrl({ permissions: ContainerSASPermissions.parse(permissions), expiresOn });
}

const bytes = (text: string) => new TextEncoder().encode(text);
const text = (content?: Uint8Array) => content && Buffer.from(content).toString();

async function* chunksOf(...chunks: Uint8Array[]) {
  yield* chunks;
}

async function pathsIn(store: Store, folder: string) {
  const paths = [];
  for await (const { path } of store.list(folder)) paths.push(path);
  return paths.sort();
}

describe.each([
  ["a folder", () => openStore({ lake: join(scratch, randomUUID(), "lake") })],
  ["a new container with a key and a prefix", () => openStore({ lake: `azure://${randomUUID()}/my lake/`, storage })],
  ["a container with a SAS", async () => openStore({ lake: await sasUrl("rcwdl") })],
  ["memory, counted", async () => countingStore(memoryStore())],
])("every store: %s", (_, open) => {
  test("the top folders are named once each, without files", async () => {
    const store = await open();
    expect(await store.topFolders()).toEqual([]);
    for (const path of ["a/b/c", "a/d", "e/f", "g"]) await store.overwrite(path, bytes("x"));
    expect((await store.topFolders()).sort()).toEqual(["a", "e"]);
  });

  test("a new lake is empty", async () => {
    const store = await open();
    expect(await pathsIn(store, "")).toEqual([]);
    expect(await store.read("a/b")).toBeUndefined();
    expect(await store.read("a/b", { offset: 0, bytes: 0 })).toBeUndefined();
    await store.delete("a/b");
    await expect(store.copy("a/b", "c")).rejects.toMatchObject({ code: "LAKE_FILE_MISSING" });
  });

  test("of many writers of one name exactly one wins, and its bytes stay", async () => {
    const store = await open();
    const outcomes = await Promise.all([...Array(12).keys()].map((n) => store.createIfAbsent("log/0", bytes(`${n}`))));
    expect(outcomes.toSorted()).toEqual(["created", ...Array(11).fill("exists")]);
    expect(text(await store.read("log/0"))).toBe(`${outcomes.indexOf("created")}`);
  });

  test("a range ends where the file does", async () => {
    const store = await open();
    await store.overwrite("f", bytes("an older, longer text"));
    await store.overwrite("f", bytes("..0123456789").subarray(2));
    const range = async (offset: number, bytes: number) => text(await store.read("f", { offset, bytes }));
    expect([await range(0, 1), await range(2, 3), await range(8, 5), await range(3, 0), await range(20, 5)]).toEqual([
      ...["0", "234", "89", "", ""],
    ]);
  });

  test.each([0, 1000, 8 * 1024 * 1024, 9_000_000])("an upload of %i bytes arrives whole", async (size) => {
    const store = await open();
    const content = randomBytes(size);
    expect(await store.upload("f", chunksOf(content.subarray(0, 7), bytes(""), content.subarray(7)))).toBe(size);
    expect(content.equals((await store.read("f")) as Uint8Array)).toBe(true);
  });

  test.each([10, 9_000_000])(
    "an upload is unseen until it ends, and one that fails after %i bytes leaves nothing",
    async (size) => {
      const store = await open();
      const failure = Object.assign(new Error("the source's socket"), { code: "ECONNRESET", syscall: "read" });
      async function* failing() {
        yield new Uint8Array(size);
        expect(await pathsIn(store, "")).toEqual([]);
        throw failure;
      }
      await expect(store.upload("a/f", failing())).rejects.toBe(failure);
      expect(await store.read("a/f")).toBeUndefined();
      expect(await pathsIn(store, "")).toEqual([]);
    },
  );

  test("odd names are written, copied, listed and deleted as they are", async () => {
    const store = await open();
    const odd = "t/v=1/é 100%25 #1?+&.parquet";
    await store.overwrite(odd, bytes("abc"));
    await store.copy(odd, "t2/copy");
    expect(await pathsIn(store, "t")).toEqual([odd]);
    expect(await pathsIn(store, "t/")).toEqual([odd]);
    await store.delete(odd);
    expect(await pathsIn(store, "")).toEqual(["t2/copy"]);
    expect(text(await store.read("t2/copy"))).toBe("abc");
    for await (const file of store.list("t2")) {
      expect(file).toEqual({ path: "t2/copy", bytes: 3, modifiedAtMs: expect.closeTo(Date.now(), -6) });
    }
  });

  test("no path leaves the lake", async () => {
    await expect((await open()).overwrite("a/../../out", bytes(""))).rejects.toThrow("stays inside the lake");
  });
});

describe("a folder", () => {
  test("a copy is a file of its own, and deleting leaves no empty folders", async () => {
    const lake = join(scratch, "copies");
    const store = await openStore({ lake });
    await store.createIfAbsent("a/b/c", bytes("1"));
    await store.copy("a/b/c", "d");
    expect((await stat(join(lake, "d"))).nlink).toBe(1);
    await store.delete("a/b/c");
    expect(await readdir(lake)).toEqual(["d"]);
  });

  test("a copy that is made ahead is used unless its original has changed, and leaves nothing behind", async () => {
    const root = join(scratch, randomUUID());
    const store = await openStore({ lake: root });
    const names = ["kept", "replaced", "purged", "unused"];
    for (const name of names) await store.overwrite(`a/${name}`, bytes(name));
    for (const name of names) store.copyAhead(`a/${name}`);
    const drafts = async () => (await readdir(join(root, "a"))).filter((name) => name.startsWith("."));
    await expect.poll(drafts, { timeout: 30_000 }).toHaveLength(4);
    const inodes = await Promise.all((await drafts()).map(async (name) => (await stat(join(root, "a", name))).ino));
    await store.overwrite("a/replaced", bytes("REPLACED"));
    for (const name of ["kept", "replaced"]) await store.copy(`a/${name}`, `b/${name}`);
    expect(inodes).toContain((await stat(join(root, "b/kept"))).ino);
    await store.dropCopiesAhead("b");
    expect(await drafts()).toHaveLength(2);

    await store.deletePartialFiles("a");
    await store.copy("a/purged", "b/purged");
    const copies = await Promise.all(names.slice(0, 3).map(async (name) => text(await store.read(`b/${name}`))));
    expect(copies).toEqual(["kept", "REPLACED", "purged"]);

    store.copyAhead("a/kept");
    await expect.poll(drafts, { timeout: 30_000 }).toHaveLength(1);
    await store.dropCopiesAhead("a");
    expect(await drafts()).toEqual([]);
  });

  test("tidying folders fails no write into them", async () => {
    const store = await openStore({ lake: join(scratch, "busy") });
    const worker = async (name: string) => {
      for (let round = 0; round < 40; round++) {
        expect(await store.createIfAbsent(`a/b/${name}`, bytes(name))).toBe("created");
        await store.delete(`a/b/${name}`);
      }
    };
    await Promise.all(["x", "y", "z"].map(worker));
  });

  test("the draft of a process that was killed long ago is removed", async () => {
    const lake = await mkdtemp(join(scratch, "drafts"));
    const draft = join(lake, `.${randomUUID()}.tidemark-draft`);
    await writeFile(draft, "half");
    await utimes(draft, 0, 0);
    expect(await pathsIn(await openStore({ lake }), "")).toEqual([]);
    expect(await readdir(lake)).toEqual([]);
  });

  test("a lake that is a file is an error, not an empty lake", async () => {
    await writeFile(join(scratch, "file"), "");
    const store = await openStore({ lake: join(scratch, "file") });
    await expect(store.read("a")).rejects.toMatchObject({ code: "BAD_SETTING" });
  });

  test.each([
    ["ENOSPC", "LAKE_FULL"],
    ["EACCES", "LAKE_DENIED"],
    ["EIO", "LAKE_UNREACHABLE"],
  ])("%s is %s", (code, expected) => {
    expect(folderError({ code, syscall: "write" }, "f")).toMatchObject({ code: expected });
  });
});

describe("a container", () => {
  const wrongKey = randomBytes(64).toString("base64");
  test.each([
    [
      "a wrong key",
      async () => ({ lake: "azure://lake", storage: storage.replace(/Key=[^;]+/, `Key=${wrongKey}`) }),
      /TIDEMARK_STORAGE/,
    ],
    ["an expired SAS", async () => ({ lake: await sasUrl("rcwdl", { expiresOn: new Date(1e12) }) }), /expired/],
    ["a SAS that only writes", async () => ({ lake: await sasUrl("w") }), /read, create, write, delete and list/],
    [
      "a SAS for a missing container",
      async () => ({ lake: await sasUrl("rl", { create: false }) }),
      /Create the container/,
    ],
  ])("%s is refused with a remedy and no secret, and is not an empty lake", async (_, settings, remedy) => {
    const store = await openStore(await settings());
    for (const error of [await store.read("a").catch((e) => e), await pathsIn(store, "").catch((e) => e)]) {
      expect(error).toMatchObject({ code: "LAKE_DENIED", remedy: expect.stringMatching(remedy) });
      expect(inspect(error, { depth: 9 })).not.toMatch(/sig=|SharedKey|AccountKey/);
    }
  });

  test("the directories of a hierarchical namespace are not files", async () => {
    const container = service.getContainerClient("hierarchy");
    await container.create();
    await container.uploadBlockBlob("a", "", 0, { metadata: { hdi_isfolder: "true" } });
    await container.uploadBlockBlob("a/empty", "", 0);
    expect(await pathsIn(await openStore({ lake: "azure://hierarchy", storage }), "")).toEqual(["a/empty"]);
  });
});
