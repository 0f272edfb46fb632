import { describe, expect, test } from "vitest";
import { tickLimits } from "../../lib/core/budget.ts";
import { defaultTableSettings } from "../../lib/core/settings.ts";
import { emptyTally } from "../../lib/engine/events.ts";
import { isRoundDue, isSyncPointDue, planRoundRead } from "../../lib/engine/plan/round.ts";
import { plan } from "../../lib/engine/plan.ts";
import { beginGeneration } from "../../lib/engine/transitions.ts";

const startMs = Date.parse("2030-01-01T00:00:00Z");
const after = (minutes: number) => new Date(startMs + minutes * 60_000).toISOString();
const day = 24 * 60;

const column = (id: number, name: string, more = {}) => ({
  ...{ id, name, sqlType: "int", nullable: true, equality: "exact", parts: [{ suffix: "", type: "integer" }] },
  ...more,
});
const [id, v] = [column(1, "id", { nullable: false }), column(2, "v")];

function observationOf({ settings = {}, minutes = 1, capturedUntil, ...facts } = {}) {
  return {
    table: { name: { schema: "dbo", name: "t" }, settings: { ...defaultTableSettings, rangeRows: 100, ...settings } },
    identity: { database: "d", objectId: 1, createdAt: after(0), beginVersion: "0" },
    now: { position: "5", at: after(minutes), capturedUntil },
    ...{ columns: [id, v], excluded: [], key: [1], estimatedRows: 2, retentionMs: 4 * day * 60_000 },
    ...{ hasChanges: false, tracksChanges: true, tellsUpdatesFromInserts: true, captureFields: [] },
    ...facts,
  };
}

const begun = beginGeneration({ source: "d", observation: observationOf({ minutes: 0 }) }, undefined, 1);
const loaded = { ...begun, load: undefined, publishThrough: 3, hasUnpublished: false };

const loading = (...rows: number[]) => ({
  publishThrough: 0,
  load: {
    pending: rows.map((estimatedRows, index) => ({ slot: index + 1, estimatedRows })),
    rows: 0,
    readAt: after(1),
  },
});
const published = (facts = {}) => ({
  published: { through: 3, publication: { kind: "published", publishedThrough: 3, rows: 2, ...facts } },
});
const openWindow = { window: { after: "5", cursor: ["7"] } };
const blindSpot = { reason: "deletes do not show", verifyEveryMs: day * 60_000 };
const refusal = (code: string) => ({ kind: "failed", error: { code } });
const reload = (reason: string) => ({ kind: "begin", reload: { reason } });
const verified = (...kinds: string[]) => ({ verifications: kinds.map((kind) => ({ kind })) });
const late = { isOutOfTime: true };

/** A case says how it differs from a loaded table that is observed and unchanged, in a run that has done nothing. */
function decide(goal, { state = {}, seen = {}, answers, tally, facts, budget }) {
  const source = seen && { observation: observationOf(seen), ...answers };
  const input = [
    state ? { ...loaded, ...state } : undefined,
    { name: "dbo.t", source: source ?? undefined, tally: { ...emptyTally(), ...tally }, ...facts },
    goal,
    { rows: Number.POSITIVE_INFINITY, lanes: 1, mayWait: true, isOutOfTime: false, ...budget },
  ];
  // A clone refuses functions, and shows whether the planner has touched its input.
  const copy = structuredClone(input);
  const decision = plan(...copy);
  expect(copy).toEqual(input);
  return decision;
}

function cases(name: string, goal: object, rows: [string, object, object][]) {
  describe(name, () =>
    test.for(rows)("%s", ([, given, expected]) => expect(decide(goal, given)).toMatchObject(expected)),
  );
}

const sync = { kind: "sync" };

// biome-ignore format: one case a line
cases("extraction", sync, [
  ["looks at the source first", { seen: null }, { kind: "observe" }],
  ["begins a new table", { state: null }, { kind: "begin" }],
  ["cuts a large range", { state: loading(500) }, { kind: "split", claim: "split" }],
  ["reads a small range", { state: loading(50) }, { kind: "read-range", range: { slot: 1 }, rows: 200 }],
  ["reads several in lanes", { state: loading(50, 50, 50), budget: { lanes: 2 } }, { kind: "read-in-lanes", lanes: 2 }],
  ["reads while another cuts", { state: loading(50, 500), tally: { refusedClaims: ["split"] } }, { kind: "read-range" }],
  ["passes over a claimed range", { state: loading(50, 50), tally: { refusedClaims: ["range-1-1"] } }, { range: { slot: 2 } }],
  ["leaves when others hold all", { state: loading(50), tally: { refusedClaims: ["range-1-1"] } }, { kind: "unfinished", backlog: 1 }],
  ["pulls before a long load expires", { state: loading(50), seen: { minutes: day } }, { kind: "pull" }],
  ["with no key, not even for a replay", { state: { ...loading(50), ...openWindow, schema: { ...begun.schema, key: [] } }, seen: { key: [] } }, { kind: "read-range" }],
  ["ends a load with a window", { state: loading() }, { kind: "pull" }],
  ["pulls changes", { seen: { hasChanges: true } }, { kind: "pull", rows: 100, pages: 32, claim: "pull" }],
  ["moves a quiet table's watermark", { seen: { minutes: day } }, { kind: "pull" }],
  ["finishes an open window", { state: openWindow, tally: { hasOpenedWindow: true } }, { kind: "pull" }],
  ["lets go of a busy table", { seen: { hasChanges: true }, tally: { hasOpenedWindow: true } }, { kind: "publish" }],
  ["records a harmless fork", { seen: { identity: { ...begun.identity, fork: "b" } } }, { kind: "pull" }],
]);

// biome-ignore format: one case a line
cases("the budget", sync, [
  ["allows one page after the deadline", { state: openWindow, budget: late }, { kind: "pull", pages: 1 }],
  ["and no second", { state: loading(50), tally: { rowsRead: 0 }, budget: late }, { kind: "unfinished" }],
  ["still publishes what is whole", { state: openWindow, tally: { rowsRead: 1 }, budget: late }, { kind: "publish" }],
  ["leaves a large load to workers", { state: loading(300_000), budget: tickLimits }, { kind: "unfinished", backlog: 3000 }],
  ["and another run's window", { state: openWindow, tally: published(), budget: tickLimits }, { kind: "unfinished" }],
  ["and a read that stalled", { seen: null, tally: { ...published(), gaveUp: "read" }, budget: tickLimits }, { kind: "unfinished" }],
  ["and the scan of a large table", { seen: { columns: [id, v, column(3, "w")], estimatedRows: 1e6 }, tally: published(), budget: tickLimits }, { kind: "unfinished" }],
  ["claims no small publication", { facts: { wasIdle: true }, budget: tickLimits }, { kind: "publish", claim: undefined }],
  ["but one that a worker may have in hand", { budget: tickLimits }, { kind: "publish", claim: "publish" }],
]);

const lagging = { state: loading(), seen: { capturedUntil: after(0) } };

// biome-ignore format: one case a line
cases("a load that capture has not passed", sync, [
  ["waits", lagging, { kind: "wait", ms: 100 }],
  ["ever longer, up to a limit", { ...lagging, tally: { waitedMs: 50_000 } }, { kind: "wait", ms: 20_000 }],
  ["only once in a tick", { ...lagging, tally: { waitedMs: 100 }, budget: tickLimits }, { kind: "unfinished" }],
  ["not past the deadline", { ...lagging, tally: { waitedMs: 100 }, budget: late }, { kind: "unfinished" }],
  ["nor for ever", { ...lagging, seen: { ...lagging.seen, minutes: 12 } }, refusal("CAPTURE_BEHIND")],
  ["and goes on once it has", { ...lagging, seen: { capturedUntil: after(1) } }, { kind: "pull" }],
]);

const added = { seen: { columns: [id, v, column(3, "w")] } };
const afterFiveReloads = { generation: { ...begun.generation, streak: 5 } };

// biome-ignore format: one case a line
cases("reloads and refusals", sync, [
  ["an expired watermark", { seen: { broken: "expired" } }, reload("expired")],
  ["from a position that was looked for", { seen: { broken: "expired" }, answers: { isPartial: true } }, { kind: "observe", inFull: true }],
  ["another mode", { seen: { settings: { mode: "cdc" } } }, reload("mode-changed")],
  ["another type", { seen: { columns: [id, { ...v, sqlType: "smallint" }] } }, reload("schema-changed")],
  ["a wider one needs none", { seen: { columns: [id, { ...v, sqlType: "bigint" }] } }, { kind: "evolve" }],
  ["a dropped column needs none", { seen: { columns: [id] } }, { kind: "evolve" }],
  ["an added one is checked", added, { kind: "check-added-columns" }],
  ["and taken in when empty", { ...added, answers: { addedColumns: "uniform" } }, { kind: "evolve" }],
  ["but not when filled", { ...added, answers: { addedColumns: "varied" } }, reload("schema-changed")],
  ["nor when the check timed out", { ...added, answers: { addedColumns: "unknown" } }, reload("schema-changed")],
  ["a sixth in a row halts", { state: afterFiveReloads, seen: { broken: "expired" } }, { kind: "halt" }],
  ["unless the fifth lasted", { state: afterFiveReloads, seen: { broken: "expired", minutes: 20 } }, { reload: { streak: 1 } }],
  ["a halted table fails", { state: { stopped: "reload-loop" } }, refusal("RELOAD_LOOP")],
  ["an obstacle fails it", { facts: { obstacle: { code: "TABLE_MISSING" } } }, refusal("TABLE_MISSING")],
  ["unless it is paused", { state: { stopped: "paused" }, facts: { obstacle: { code: "TABLE_MISSING" } } }, { kind: "paused" }],
]);

const withoutV = { columns: [id], excluded: [{ id: 2, name: "v" }], settings: { exclude: ["v"] } };
const rewriting = (rewrite, more = {}) => ({
  state: {
    schema: { ...begun.schema, columns: [begun.schema.columns[0]] },
    clearNames: ["id"],
    hiddenColumns: [{ id: 2, name: "v" }],
    rewrite,
    ...more,
  },
  seen: withoutV,
});
const recorded = rewriting({ sequence: 4, edits: [] });
const swapped = { ...rewriting({ sequence: 2, exposures: [] }), tally: published() };

// biome-ignore format: one case a line
cases("a rewrite", sync, [
  ["starts when a loaded column is hidden", { seen: withoutV }, { kind: "start-rewrite", exposure: { columns: [{ name: "v" }] } }],
  ["also one that was held back, and renamed since", { state: { ...rewriting().state, clearNames: ["id", "v"] }, seen: { columns: [id], excluded: [{ id: 2, name: "w" }], settings: { exclude: ["w"] } } }, { kind: "start-rewrite" }],
  ["before any reload", { seen: { ...withoutV, broken: "expired" } }, { kind: "start-rewrite" }],
  ["goes through the files before anything is published", recorded, { kind: "rewrite", claim: "rewrite" }],
  ["also in a tick, if it is small", { ...recorded, budget: tickLimits }, { kind: "rewrite" }],
  ["but not with many rows", { ...recorded, seen: { ...withoutV, estimatedRows: 1e6 }, budget: tickLimits }, { kind: "unfinished" }],
  ["nor with a long history", { ...rewriting({ sequence: 500, edits: [] }), budget: tickLimits }, { kind: "unfinished" }],
  ["ends the run when it has met the deadline", { ...recorded, tally: { gaveUp: "rewrite" } }, { kind: "unfinished" }],
  ["publishes nothing from before it", rewriting({ sequence: 4 }), { kind: "unfinished" }],
  ["ends with a purge", swapped, { kind: "purge" }],
  ["which a tick leaves once its time is up", { ...swapped, budget: { ...tickLimits, ...late } }, { kind: "unfinished" }],
  ["is not undone by older settings", { state: { ...recorded.state, hiddenAtMs: 1 } }, { kind: "unfinished" }],
  ["only by newer ones", { state: recorded.state }, { kind: "check-added-columns" }],
]);

const emptied = { seen: { blindSpot, estimatedRows: 0 }, tally: published() };
const blind = { blindSpot, missesDeletes: true };
const busy = { ...blind, hasChanges: true };
const pulled = (tally = {}) => ({ ...published(), hasOpenedWindow: true, ...tally });
const estimated = (estimatedRows, rows) => ({ verification: { at: after(0), sequence: 3, estimatedRows, rows } });
const untracked = { tracksChanges: false, blindSpot: { ...blindSpot, verifyEveryMs: 0 } };

// biome-ignore format: one case a line
cases("after extraction", sync, [
  ["rests until the next pull is due", { tally: published() }, { kind: "done", idleUntilMs: Date.parse(after(day)) }],
  ["publishes what a repair committed", { state: { publishThrough: 4 }, tally: published() }, { kind: "publish" }],
  ["looks for missing files daily", { tally: published({ version: 1 }), facts: { filesUncheckedMs: day * 60_000 } }, { kind: "check-files" }],
  ["rebuilds a damaged destination", { tally: { damage: { code: "DELTA_LOG_DAMAGED" } } }, { kind: "rebuild" }],
  ["but leaves a large one to workers", { seen: { estimatedRows: 1e6 }, tally: { damage: {} }, budget: tickLimits }, { kind: "unfinished" }],
  ["leaves an unfinished publication", { tally: published({ kind: "unfinished" }) }, { kind: "unfinished" }],
  ["verifies on a schedule", { seen: { settings: { verifyEveryMs: 1000 } }, tally: published() }, { kind: "verify", repairs: true }],
  ["but not in a tick", { seen: { settings: { verifyEveryMs: 1000 } }, tally: published(), budget: tickLimits }, { kind: "unfinished", isCurrent: true }],
  ["where nothing is tracked, it is not current then", { seen: untracked, tally: published(), budget: tickLimits }, { isCurrent: false }],
  ["a fresh snapshot needs none", { seen: untracked, tally: { ...published(), commits: { begin: 1 } } }, { kind: "done" }],
  ["verifies when counts disagree", { seen: { blindSpot, estimatedRows: 1 }, tally: published() }, { kind: "verify" }],
  ["after a second look, if the first is old", { seen: { blindSpot, estimatedRows: 1, hasChanges: true }, answers: { predatesCommit: true }, tally: { ...published(), hasOpenedWindow: true } }, { kind: "observe" }],
  ["counts nothing in an idle table that misses deletes", { seen: blind, tally: published() }, { kind: "done" }],
  ["looks for deletes when it has fewer rows", { seen: { ...blind, estimatedRows: 1 }, tally: published() }, { kind: "find-deletes", rows: 2 }],
  ["and always where the catalog has no count", { seen: { ...blind, estimatedRows: undefined }, tally: published() }, { kind: "find-deletes" }],
  ["but not for long in a tick", { seen: blind, tally: published({ rows: 1e6 }), budget: tickLimits }, { kind: "unfinished" }],
  ["does not trust equal counts while it is busy", { seen: busy, tally: pulled() }, { kind: "check-row-count" }],
  ["rests when inserts explain them", { seen: busy, tally: pulled({ rowCountAgrees: true }) }, { kind: "done" }],
  ["and else looks for deletes", { seen: busy, tally: pulled({ rowCountAgrees: false }) }, { kind: "find-deletes" }],
  ["leaves newer deletes to the next sync", { seen: { ...blind, estimatedRows: 1 }, tally: pulled({ deletes: "found" }) }, { kind: "done" }],
  ["verifies where counts cannot find them all", { seen: busy, tally: pulled({ deletes: "incomplete" }) }, { kind: "verify" }],
  ["verifies when an update replaced no row", { tally: published({ unmatchedUpdateAt: 3 }) }, { kind: "verify" }],
  ["verifies an altered table", { state: { alteredAt: "1" }, seen: { alteredAt: "2" }, tally: published() }, { kind: "verify" }],
  ["once", { state: { alteredAt: "2" }, seen: { alteredAt: "2" }, tally: published() }, { kind: "done" }],
  ["and not ahead of an operator's schedule", { state: { alteredAt: "1" }, seen: { alteredAt: "2", settings: { verifyEveryMs: 1e9 } }, tally: published() }, { kind: "done" }],
  ["trusts an estimate that was right before", { state: estimated(1, 1), seen: { blindSpot, estimatedRows: 1 }, tally: published() }, { kind: "verify" }],
  ["but not one that was wrong", { state: estimated(1, 2), seen: { blindSpot, estimatedRows: 1 }, tally: published() }, { kind: "done" }],
  ["refuses to leave a Delta table behind for want of a key", { seen: { key: [] } }, refusal("NO_KEY")],
  ["looks whether a table was emptied", emptied, { kind: "check-emptiness" }],
  ["and reloads if so", { ...emptied, answers: { isEmpty: true } }, reload("truncated")],
  ["maintains when that is due", { tally: published({ isMaintenanceDue: true }) }, { kind: "maintain", force: false }],
  ["but not in a tick either", { tally: published({ isMaintenanceDue: true }), budget: tickLimits }, { kind: "unfinished", isCurrent: true }],
  ["and only once", { tally: { ...published({ isMaintenanceDue: true }), maintained: { done: false } } }, { kind: "unfinished" }],
]);

// biome-ignore format: one case a line
cases("a lane", { kind: "ranges" }, [
  ["takes a range that no other lane has", { state: loading(50, 50), facts: { claimsInHand: ["range-1-1"] } }, { range: { slot: 2 } }],
  ["does not cut", { state: loading(500) }, { kind: "done" }],
  ["makes way for a pull", { state: loading(50), seen: { minutes: day } }, { kind: "done" }],
  ["and for a reload", { state: loading(50), seen: { broken: "expired" } }, { kind: "done" }],
]);

// biome-ignore format: one case a line
cases("verify", { kind: "verify", repair: false }, [
  ["needs a loaded table", { state: loading(50) }, refusal("NOT_LOADED")],
  ["does not sync", { seen: { hasChanges: true }, tally: verified("finished") }, { kind: "done" }],
  ["asks for a sync", { tally: verified("outdated") }, refusal("SYNC_NEEDED")],
]);

// biome-ignore format: one case a line
cases("verify with repair", { kind: "verify", repair: true }, [
  ["comes before the sync", { seen: { hasChanges: true } }, { kind: "verify", repairs: true }],
  ["refuses a paused table", { state: { stopped: "paused" } }, refusal("TABLE_PAUSED")],
  ["syncs an outdated table", { seen: { broken: "expired" }, tally: verified("outdated") }, reload("expired")],
  ["and tries again", { tally: { ...published(), ...verified("outdated") } }, { kind: "verify" }],
  ["once", { tally: { ...published(), ...verified("outdated", "outdated") } }, refusal("SYNC_NEEDED")],
  ["begins to publish its repairs however late", { tally: verified("finished"), budget: late }, { kind: "publish" }],
]);

// biome-ignore format: one case a line
test.for([
  [{ kind: "pause" }, { seen: null }, { kind: "pause" }],
  [{ kind: "pause" }, { state: null }, { kind: "begin" }],
  [{ kind: "pause" }, { state: { stopped: "paused" } }, { kind: "done" }],
  [{ kind: "resume" }, { state: { stopped: "reload-loop" }, seen: null }, { kind: "resume" }],
  [{ kind: "rebuild" }, { seen: null }, { kind: "rebuild" }],
  [{ kind: "rebuild" }, { state: { schema: { ...begun.schema, key: [] } } }, refusal("NO_KEY")],
  [{ kind: "maintain", force: true }, { seen: null }, { kind: "maintain", force: true }],
  [{ kind: "reload" }, { state: afterFiveReloads }, reload("requested")],
  [{ kind: "reload" }, { tally: { commits: { begin: 1 } } }, { kind: "done" }],
  [{ kind: "replay", version: "3" }, {}, { kind: "find-version", version: "3" }],
  [{ kind: "replay", version: "3" }, { answers: { replayAfter: "3" } }, { kind: "replay", after: "3" }],
  [{ kind: "replay", version: "3" }, { answers: { replayAfter: "3" }, seen: { broken: "expired" } }, refusal("SYNC_NEEDED")],
  [{ kind: "replay", version: "3" }, { state: { stopped: "reload-loop" } }, refusal("RELOAD_LOOP")],
  [{ kind: "reload" }, { state: { stopped: "paused" } }, refusal("TABLE_PAUSED")],
])("the request %j, given %j, leads to %j", ([goal, given, expected]) => {
  expect(decide(goal, given)).toMatchObject(expected);
});

describe("a round", () => {
  const read = ({ state = {}, seen = {}, answers = {}, tally = {}, isShort = false }) => {
    const source = { observation: observationOf({ allowsRounds: true, ...seen }), ...answers };
    const facts = { name: "dbo.t", source, tally: { ...emptyTally(), ...tally } };
    const budget = { rows: Number.POSITIVE_INFINITY, lanes: 1, mayWait: true, isOutOfTime: false };
    return planRoundRead({ ...loaded, ...state }, facts, budget, isShort);
  };
  const changed = { hasChanges: true };
  const large = { ...changed, settings: { rangeRows: 1_000_000 } };

  test.for([
    ["must read a changed table", { seen: changed }, { isDue: true }],
    ["need not read an unchanged one", {}, { isDue: false }],
    ["moves a watermark that is getting old", { seen: { minutes: day } }, { isDue: true }],
    ["reads again what an earlier run pulled", { seen: changed, tally: { hasOpenedWindow: true } }, { isDue: true }],
    ["commits no empty window after its own", { seen: changed, answers: { predatesCommit: true } }, { isDue: false }],
    ["gives a table its share while others wait", { seen: large, isShort: true }, { rows: 200_000, pages: 1 }],
    ["and otherwise all that one query gives", { seen: large }, { rows: 1_000_000, pages: 32 }],
  ])("%s", ([, given, expected]) => expect(read(given)).toMatchObject(expected));

  test.for([
    ["is loading", { state: loading(5) }],
    ["has a window open", { state: openWindow }],
    ["is paused", { state: { stopped: "paused" } }],
    ["awaits a purge", { state: { purgeBefore: 1 } }],
    ["is being rewritten", { state: { rewrite: { sequence: 99, edits: [] } } }],
    ["must reload", { seen: { broken: "expired" } }],
    ["has lost a column", { seen: { columns: [id] } }],
    ["has no snapshot isolation", { seen: { allowsRounds: false } }],
    ["has stalled", { tally: { gaveUp: "read" } }],
  ])("leaves out a table that %s", ([, given]) => expect(read(given)).toBeUndefined());

  const behind = { absence: "catching-up", ending: { kind: "done" } };
  test.for([
    ["is repeated for a table that has caught up", [behind, 1, false], true],
    ["but not for one that is left to workers", [{ ...behind, ending: { kind: "unfinished" } }, 1, false], false],
    ["nor for one that cannot be in it", [{ ...behind, absence: "no-key" }, 1, false], false],
    ["nor past the deadline", [behind, 1, true], false],
    ["nor for ever", [behind, 4, false], false],
  ])("%s", ([, [table, taken, isLate], expected]) => expect(isRoundDue([table], taken, isLate)).toBe(expected));
});

describe("a sync point", () => {
  const t = { table: "dbo.t", path: "d/tables/dbo/t", version: 4, manifest: 9 };
  const u = { table: "dbo.u", path: "d/tables/dbo/u", absence: "loading" };
  const last = { tables: [t], leftOut: [{ table: "dbo.u", reason: "loading" }] };

  test.for([
    ["is due for a new version", [{ ...t, version: 5 }, u], true],
    ["for a table that joins", [t, { ...u, absence: undefined }], true],
    ["for one that has moved on alone", [{ ...t, manifest: 10, absence: "catching-up" }, u], true],
    ["for one that is out for good", [{ ...t, absence: "no-snapshot-isolation" }, u], true],
    ["for one that is gone", [u], true],
    ["but not when nothing has changed", [t, u], false],
    [
      "nor for a table that fails where it stands",
      [
        { ...t, absence: "failed" },
        { ...u, absence: "paused" },
      ],
      false,
    ],
  ])("%s", ([, tables, expected]) => expect(isSyncPointDue(last, tables)).toBe(expected));
});

const heavyWork = { from: 20 * 60, to: 0, zone: "UTC" };
const byDay = (seen = {}) => ({ ...seen, settings: { heavyWork, ...seen.settings } });
const postponed = (work: string, minutes = 20 * 60) => ({ postponed: { work, until: after(minutes) } });
const large = { estimatedRows: 200_001 };
const underWay = { publishThrough: 0, load: { pending: [{ slot: 2, estimatedRows: 50 }], rows: 0 } };
const expired = { broken: "watermark-expired" };
const renamed = { columns: [id, { ...v, name: "w" }] };
const verifiesHourly = { minutes: 61, settings: { verifyEveryMs: 3_600_000 } };

// biome-ignore format: one case a line
cases("outside the hours of heavy work", sync, [
  ["a reload waits", { seen: byDay(expired), tally: published() }, { kind: "postponed", ...postponed("reload") }],
  ["after what is whole has been published", { seen: byDay(expired) }, { kind: "publish" }],
  ["and starts with the hours", { seen: byDay({ ...expired, minutes: 20 * 60 }) }, { kind: "begin" }],
  ["a large first load waits", { state: null, seen: byDay(large) }, { kind: "postponed", ...postponed("load") }],
  ["a small one does not", { state: null, seen: byDay() }, { kind: "begin" }],
  ["a large one that is only on record waits", { state: begun, seen: byDay(large) }, { kind: "postponed", ...postponed("load") }],
  ["a load goes on", { state: underWay, seen: byDay(large) }, { kind: "read-range" }],
  ["even if it must start again", { state: underWay, seen: byDay({ ...large, ...expired }) }, { kind: "begin" }],
  ["changes are pulled", { seen: byDay({ hasChanges: true }) }, { kind: "pull" }],
  ["a migration waits", { seen: byDay(renamed), tally: published() }, { kind: "postponed", ...postponed("rewrite") }],
  ["for half of the retention at most", { seen: byDay({ ...renamed, retentionMs: 3_600_000 }), tally: published() }, postponed("rewrite", 30)],
  ["and then starts", { seen: byDay({ ...renamed, retentionMs: 3_600_000, minutes: 30 }) }, { kind: "evolve" }],
  ["one that has begun goes on", { state: { rewrite: { sequence: 4, edits: [] } }, seen: byDay() }, { kind: "rewrite" }],
  ["a dropped column needs none", { seen: byDay({ columns: [id] }) }, { kind: "evolve" }],
  ["a column is hidden", { seen: byDay({ columns: [id], excluded: [v], settings: { exclude: ["v"] } }) }, { kind: "start-rewrite" }],
  ["a reload that a purge waits for starts", { state: { rewrite: { sequence: 2, exposures: [] } }, seen: byDay(expired) }, { kind: "begin" }],
  ["and one after an erasure", { state: { erased: { endsGeneration: 1 } }, seen: byDay() }, reload("keys-erased")],
  ["a verification waits", { seen: byDay(verifiesHourly), tally: published() }, { kind: "done", idleUntilMs: Date.parse(after(20 * 60)) - 30_000, ...postponed("verify") }],
  ["and calls no worker", { seen: byDay(verifiesHourly), tally: published(), budget: tickLimits }, { kind: "done" }],
  ["compaction goes ahead", { seen: byDay(verifiesHourly), tally: published({ isMaintenanceDue: true }) }, { kind: "maintain" }],
]);

// biome-ignore format: one case a line
cases("an operator does not wait for the hours", { kind: "sync", now: true }, [
  ["with a reload", { seen: byDay(expired) }, { kind: "begin" }],
  ["with a verification", { seen: byDay(verifiesHourly), tally: published() }, { kind: "verify" }],
]);
