/** A mistake that someone could make, and the test of `npm test` that must then fail. */
export interface Bug {
  name: string;
  file: string;
  /** Occurs once in the file. */
  text: string;
  becomes: string;
  /** A test file, and the test's name. Of a name with placeholders, a part that has none. */
  caughtBy: [file: string, test: string];
}

const engine: Bug[] = [
  {
    name: "a round reads each table in a snapshot of its own",
    file: "lib/sqlserver/round.ts",
    text: "COMMIT TRANSACTION;` : loop;",
    becomes: 'COMMIT TRANSACTION;`.replace(/\\w+ TRANSACTION;/g, "") : loop;',
    caughtBy: ["test/sync-points/rounds.test.ts", "a commit between the reads of two tables is in neither"],
  },
  {
    name: "a round trusts the poll for the tables that it does not read",
    file: "lib/engine/round.ts",
    text: "unread.filter(({ hasMoved }) => !hasMoved)",
    becomes: "unread",
    caughtBy: ["test/sync-points/rounds.test.ts", "a table that first changes after the poll"],
  },
  {
    name: "a sync point names the Delta version from before its round",
    file: "lib/commands/summary-entry.ts",
    text: "deltaVersion: version,",
    becomes: "deltaVersion: entry.deltaVersion ?? version,",
    caughtBy: ["test/simulation/simulation.test.ts", "the lake stays whole under faults"],
  },
  {
    name: "the source is not checked after a read",
    file: "lib/engine/steps/read.ts",
    text: "planInvalidation(state, afterwards) || ",
    becomes: "",
    caughtBy: ["test/sync/history.test.ts", "a read that a clean-up overtakes moves no watermark"],
  },
  {
    name: "a load does not wait for CDC",
    file: "lib/core/source.ts",
    text: "capturedUntil >= time",
    becomes: "true",
    caughtBy: ["test/modes/cdc.test.ts", "a load is not published while replayed changes would step its rows back"],
  },
  {
    name: "a pull that retention makes due ends a load ahead of CDC",
    file: "lib/engine/transitions.ts",
    text: " && hasCaptured(window.through, state.load?.readAt)",
    becomes: "",
    caughtBy: ["test/modes/cdc.test.ts", "a load is not published while replayed changes would step its rows back"],
  },
  {
    name: "a range that stops early forgets its rest",
    file: "lib/engine/transitions.ts",
    text: "replaceRange(start, state, range, rest)",
    becomes: "replaceRange(start, state, range, [])",
    caughtBy: ["test/sync/key-ranges.test.ts", "a range that holds far more rows than estimated is read to its end"],
  },
  {
    name: "a half-read window goes on after a column is added",
    file: "lib/engine/transitions.ts",
    text: "state.window ? restarted(state.window) : opened",
    becomes: "state.window ?? opened",
    caughtBy: ["test/sync/schema-changes.test.ts", "a column that is added and filled while a window is half read"],
  },
  {
    name: "an added column is taken for empty",
    file: "lib/engine/plan/reload.ts",
    text: 'source.addedColumns === "uniform"',
    becomes: "source.addedColumns !== undefined",
    caughtBy: ["test/sync/schema-changes.test.ts", "ends with the lake equal to the source, as"],
  },
  {
    name: "a checksum that differs passes for equal",
    file: "lib/verify/checksum.ts",
    text: 'progress.balance === "0"',
    becomes: 'progress.balance !== ""',
    caughtBy: ["test/sync/migrations.test.ts", "a narrowing that hides behind a widening"],
  },
];

const log: Bug[] = [
  {
    name: "an event that was not accepted counts as delivered",
    file: "lib/notify/delivery.ts",
    text: "{ ...now, error }",
    becomes: "{ ...now, through: point.sequence, error }",
    caughtBy: ["test/notify/events.test.ts", "events wait for a receiver that is down"],
  },
  {
    name: "a lost response is not recognised",
    file: "lib/log/manifest-log.ts",
    text: "winner.attempt === manifest.attempt",
    becomes: "false",
    caughtBy: ["test/sync/once.test.ts", "a conflict with the writer's own first try counts as its commit"],
  },
  {
    name: "another writer's manifest is taken for one's own",
    file: "lib/log/manifest-log.ts",
    text: 'return { kind: "superseded", winner };',
    becomes: 'return { kind: "committed", head: winner };',
    caughtBy: ["test/sync/once.test.ts", "a stalled worker is rejected once another has committed"],
  },
  {
    name: "a manifest's checksum is not checked",
    file: "lib/log/sealed-json.ts",
    text: "checksum === checksumOf(value)",
    becomes: "checksum",
    caughtBy: ["test/sync/damaged-manifests.test.ts", "a damaged or cut manifest gives a coded error"],
  },
  {
    name: "a manifest may follow one of another history",
    file: "lib/log/manifest-rules.ts",
    text: "next.previous === before?.checksum",
    becomes: "true",
    caughtBy: ["test/log/manifest-rules.test.ts", "a manifest from another history is damage"],
  },
  {
    name: "the sweep deletes a file that can still be committed",
    file: "lib/log/sweep.ts",
    text: "!canCommit(reached.state, file)",
    becomes: "true",
    caughtBy: ["test/delta/maintenance.test.ts", "the sweep deletes a file once another attempt has its slot"],
  },
];

const source: Bug[] = [
  {
    name: "Change Tracking's expiry is seen one version late",
    file: "lib/sqlserver/modes/change-tracking.ts",
    text: "BigInt(bookmark.after) < history.oldestVersion",
    becomes: "BigInt(bookmark.after) + 1n < history.oldestVersion",
    caughtBy: ["test/sync/history.test.ts", "an expired watermark gives a reload"],
  },
  {
    name: "Change Tracking goes on across a restore",
    file: "lib/sqlserver/modes/change-tracking.ts",
    text: 'if (isRestored) return "database-restored";',
    becomes: "",
    caughtBy: ["test/modes/every-mode.test.ts", "a restore that undoes only the rows just read"],
  },
  {
    name: "CDC goes on from changes that were cleaned up",
    file: "lib/sqlserver/modes/cdc.ts",
    text: "BigInt(bookmark.after) >= BigInt(first.after)",
    becomes: "first.after",
    caughtBy: ["test/modes/cdc.test.ts", "a missed change that is cleaned up is a reload"],
  },
  {
    name: "a rowversion watermark passes an open transaction",
    file: "lib/sqlserver/modes/rowversion-counter.ts",
    text: "SELECT MIN_ACTIVE_ROWVERSION()",
    becomes: "SELECT @@DBTS",
    caughtBy: ["test/modes/late-commits.test.ts", "keeps a commit that is"],
  },
  {
    name: "an overlap is not read again after a late commit",
    file: "lib/sqlserver/modes/overlap.ts",
    text: " && isUndisturbed ? untilMs",
    becomes: " ? untilMs",
    caughtBy: ["test/modes/late-commits.test.ts", "keeps a commit that is"],
  },
  {
    name: "a key range leaves out its last key",
    file: "lib/sqlserver/keyset.ts",
    text: 'column === order.length - 1 ? "<=" : "<"',
    becomes: '"<"',
    caughtBy: ["test/sync/key-ranges.test.ts", "ranges take each row once"],
  },
  {
    name: "a descending key column is compared as ascending",
    file: "lib/sqlserver/keyset.ts",
    text: "column.descending ? turned : operator",
    becomes: "operator",
    caughtBy: ["test/sync/key-ranges.test.ts", "ranges take each row once"],
  },
];

const hiddenColumns: Bug[] = [
  {
    name: "changes are not hashed",
    file: "lib/sqlserver/hashing.ts",
    text: "...page, batches: hashed(page.batches, schema, secret)",
    becomes: "...page, batches: page.batches",
    caughtBy: ["test/hidden-columns.test.ts", "hidden values never reach the lake"],
  },
  {
    name: "rows that a repair looks up are not hashed",
    file: "lib/sqlserver/hashing.ts",
    text: "hashed(reader.rowsByKey(keys), schema, secret)",
    becomes: "reader.rowsByKey(keys)",
    caughtBy: ["test/hidden-columns.test.ts", "a row that a repair looks up by its key is hashed too"],
  },
  {
    name: "a hidden column is loaded once it is renamed",
    file: "lib/config/consent.ts",
    text: "foldCase(old.name) !== foldCase(column.name)",
    becomes: "false",
    caughtBy: ["test/sync/hiding-columns.test.ts", "is held back, even if the file drops its old name"],
  },
  {
    name: "hiding a column overlooks older generations",
    file: "lib/engine/plan/rewrite.ts",
    text: "clearNames.includes(folded)",
    becomes: "false",
    caughtBy: ["test/sync/hiding-columns.test.ts", "hiding a name that an older generation holds takes it out"],
  },
];

const delta: Bug[] = [
  {
    name: "the feed of a commit that changes no row is implied by its files",
    file: "lib/destinations/delta/protocol/commit-file.ts",
    text: " && feed?.length !== 0",
    becomes: "",
    caughtBy: ["test/delta/change-feed.test.ts", "a reload gives only what differs, and a rebuild nothing"],
  },
  {
    name: "a feed file is vacuumed by its age, not its commit's",
    file: "lib/destinations/delta/maintenance/vacuum.ts",
    text: "times.set(cdc.path, found.atMs)",
    becomes: "times.delete(cdc.path)",
    caughtBy: ["test/delta/change-feed.test.ts", "a feed file is kept for seven days from its commit"],
  },
  {
    name: "a before-image replaces its row",
    file: "lib/destinations/delta/merge/change-set.ts",
    text: 'if (operation === "B") continue;',
    becomes: "",
    caughtBy: ["test/delta/publish.test.ts", "the last change to a key wins, and before-images are ignored"],
  },
  {
    name: "another writer's Delta version is taken for one's own",
    file: "lib/destinations/delta/log/commit.ts",
    text: " || Buffer.compare(winner, content) !== 0",
    becomes: "",
    caughtBy: ["test/delta/overtaken-compaction.test.ts", "a compaction takes longer than the gap between two syncs"],
  },
  {
    name: "a compaction on top of a sync masks the wrong rows",
    file: "lib/destinations/delta/maintenance/compact.ts",
    text: "gone.add(origin)",
    becomes: "gone.add(first + row)",
    caughtBy: ["test/delta/overtaken-compaction.test.ts", "a compaction takes longer than the gap between two syncs"],
  },
];

const verify: Bug[] = [
  {
    name: "verify overlooks the last column",
    file: "lib/verify/row-prints.ts",
    text: "fingerprints(this.fields,",
    becomes: "fingerprints(this.fields.slice(0, -1),",
    caughtBy: ["test/sync/verify.test.ts", "behind Tidemark's back is found and mended"],
  },
  {
    name: "one waiting change excuses every difference",
    file: "lib/verify/suspects.ts",
    text: "!changed.has(known.find(it, row))",
    becomes: "changed.size === 0",
    caughtBy: ["test/sync/verify.test.ts", "a waiting change excuses its own row and no other"],
  },
];

const history: Bug[] = [
  {
    name: "a change that comes again reopens a deleted key's history",
    file: "lib/destinations/history/timeline.ts",
    text: "this.#floors[key] = to;",
    becomes: "return;",
    caughtBy: ["test/history-table/versions.test.ts", "CDC dates each transaction's version by its commit"],
  },
  {
    name: "a reload leaves the versions of vanished rows open",
    file: "lib/destinations/history/history-steps.ts",
    text: "if (unmet.length > 0) return",
    becomes: "if (unmet.length < 0) return",
    caughtBy: ["test/history-table/versions.test.ts", "a reload keeps the version of an unchanged row"],
  },
  {
    name: "keepGenerations does not wait for the history table",
    file: "lib/destinations/table-destination.ts",
    text: "(isOn ? second : first).publishedThrough",
    becomes: "first.publishedThrough",
    caughtBy: [
      "test/history-table/upkeep.test.ts",
      "keepGenerations takes nothing that the history table has yet to apply",
    ],
  },
];

export const bugs = [...engine, ...log, ...source, ...hiddenColumns, ...delta, ...verify, ...history];

/** The file's content with the bug in it. */
export function withBug(content: string, { name, file, text, becomes }: Bug): string {
  const parts = content.split(text);
  if (parts.length === 2) return parts.join(becomes);
  throw new Error(
    `The text of the bug "${name}" occurs ${parts.length - 1} times in ${file}. Make it fit again in test/planted/bugs.ts.`,
  );
}
