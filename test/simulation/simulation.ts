import { hashKey, hasInclude, settingsOf } from "./configuration.ts";
import { LakeChecker } from "./lake-checker.ts";
import { MoveChecker, movedName } from "./move-checker.ts";
import { operationWeights, perform } from "./operations.ts";
import { connectionStringOf, plainLogin } from "./plain-login.ts";
import { drawPlan } from "./plan.ts";
import { Scheduler } from "./scheduler.ts";
import { drawSlip, type Setup } from "./slips.ts";
import { Source } from "./source.ts";
import { letTimePass, migrationActions } from "./source-actions.ts";
import type { SourceTable } from "./source-table.ts";
import { type Stage, Worker } from "./worker.ts";
import { dayMs, hourMs, minuteMs, Violation, World } from "./world.ts";

/** The syncs that the lake may take to equal the source, once the faults have stopped. */
const runsToConverge = 3;
const longestRunSteps = 50_000;
const longestSilenceSteps = 100;

/** Runs one seed. `folder` is for the configuration files. */
export async function simulate(
  seed: number,
  folder: string,
  mode?: string,
): Promise<{ world: World; failure?: Error }> {
  const simulation = new Simulation(seed, mode);
  const { world } = simulation.stage;
  try {
    await simulation.start(folder);
    await simulation.storm();
    await simulation.converge();
    await simulation.commitLate();
    await simulation.move();
    await simulation.close();
    return { world };
  } catch (failure) {
    return { world, failure };
  }
}

class Simulation {
  readonly stage: Stage;
  readonly #workers: Worker[];
  #folder: string;
  #steps = 0;
  #silentSteps = 0;

  constructor(seed: number, mode?: string) {
    const world = new World(seed);
    const plan = drawPlan(world.random, mode);
    const scheduler = new Scheduler(world);
    const source = new Source(world, plan, seed, scheduler);
    const lake = new LakeChecker(world, source.tables);
    this.stage = { world, plan, source, lake, scheduler, claimed: new Set() };
    this.#workers = ["A", "B", "C"].slice(0, plan.workers).map((name) => new Worker(name, this.stage));
  }

  async start(folder: string): Promise<void> {
    const { world, plan, source } = this.stage;
    world.note(JSON.stringify(plan));
    world.count(`setting: snapshot isolation ${plan.snapshotIsolation ? "on" : "off"}`);
    world.count(`server: ${plan.profile}, ${plan.login} login`);
    for (const { mode, settings, keyedBy, hides } of plan.tables) {
      world.count(`key: ${keyedBy}`);
      if (hides) world.count(`hidden column: ${hides}`);
      world.count(`mode: ${mode}`);
      world.count(`setting: deletion vectors ${settings.deletionVectors ? "on" : "off"}`);
    }
    await source.create(folder);
    this.#folder = folder;
    for (const worker of this.#workers) await worker.start(this.#setupOf(worker), folder);
    if (!plan.tables.some(hasInclude)) return;
    // Some of the listed columns are still to come.
    world.isCalm = true;
    await this.#finish("approve", source.tables[0]);
    world.isCalm = false;
  }

  #setupOf(worker: Worker): Setup {
    const { world, plan, lake, source } = this.stage;
    const isOdd = plan.mixesProfiles && worker === this.#workers.at(-1);
    const tables = plan.tables.map((table) => {
      const settings = {
        ...settingsOf(table),
        ...(table.filters && source.tables.find(({ name }) => name === table.name).histories.settings),
        deletionVectors: table.settings.deletionVectors !== isOdd,
        changeFeed: plan.changeFeed !== isOdd,
        ...(lake.move?.isNamed && table === plan.tables[0] && { as: movedName }),
        ...(world.keepsHistory && !(table.mode === "compare" && table.keyedBy === "nothing") && { history: true }),
      };
      return [`dbo.${table.name}`, table.migration ? lake.migration.applyTo(settings) : settings];
    });
    const hashes = plan.tables.some(({ hides, migration }) => hides === "hash" || migration?.hides === "hash");
    const env = {
      TIDEMARK_SQL: connectionStringOf(plan.login === "plain" ? plainLogin : "sa"),
      ...(hashes && { TIDEMARK_HASH_KEY: hashKey }),
    };
    return { tables: Object.fromEntries(tables), env };
  }

  /** Operations overlap, calls fail and the source changes, all at random. */
  async storm(): Promise<void> {
    const { world, plan, source, scheduler, lake } = this.stage;
    const { random } = world;
    const weights = random.swarm(operationWeights);
    for (let started = 0; started < plan.operations || this.#isBusy(); ) {
      const idle = this.#workers.filter((worker) => !worker.operation);
      const isStill = !this.#isBusy() || scheduler.isAllStalled;
      if (started < plan.operations && idle.length > 0 && (isStill || random.chance(plan.overlapRate))) {
        for (let actions = isStill ? random.between(0, 5) : 0; actions > 0; actions--) await source.act();
        // Long enough for a pull to fall due in the middle of a load, and for a file to look abandoned.
        if (scheduler.isAllStalled && random.chance(0.5)) await letTimePass(source, dayMs + hourMs);
        if (this.#isBusy()) world.count("operations overlap");
        const table = random.pick(source.tables);
        const worker = random.pick(idle);
        // Most other actions make the table reload, so a migration often comes by itself.
        if (random.chance(plan.deploymentRate)) await source.act({ name: random.pick(migrationActions) });
        await lake.migration?.draw(source);
        if (table.plan.filters && random.chance(0.3)) world.count(`filter: ${table.histories.edit(world.nowMs)}`);
        if (started === plan.historyAfter) this.#switchHistoryOn(started > 0);
        const slip = await drawSlip(this.#setupOf(worker), this.stage);
        await worker.start(slip ?? this.#setupOf(worker), this.#folder);
        this.#begin(worker, slip ? "slip" : this.#drawOperation(weights, table), table);
        started++;
      }
      if (random.chance(plan.changeRate)) await source.act();
      await this.#step();
    }
  }

  /** With no more faults, a few runs of the timer must make the lake equal to the source. */
  async converge(): Promise<void> {
    const { world, plan, source, scheduler, lake } = this.stage;
    world.isCalm = true;
    world.note("The faults stop.");
    await source.calmDown();
    if (plan.historyAfter >= plan.operations) this.#switchHistoryOn(true);
    while (await scheduler.step());
    await this.#workers[0].start(this.#setupOf(this.#workers[0]), this.#folder);
    // What waits of another database shows only once that database is approved.
    for (const _round of [1, 2]) await this.#finish("approve", source.tables[0]);

    const problems = await this.#syncUntilCurrent();
    if (problems.length === 0) return lake.syncPoints.requireComplete(this.stage.plan.snapshotIsolation);
    // Anywhere else, the scheduled verification would mend a real fault and so hide it.
    const unexcused = problems.find(({ table }) => !lake.tables.get(table.name).hasExcuse());
    if (unexcused) throw unexcused.error;
    const days = Math.max(...problems.map(({ table }) => table.mode.verifiedAfterDays ?? 1));
    if (days === 0) throw problems[0].error;
    world.count("converged: after a scheduled verification");
    const [{ table }] = problems;
    if (table.plan.keyedBy !== "nothing") await this.#finish(world.random.pick(["verify", "verify", "repair"]), table);
    for (let day = 0; day < days; day++) {
      await letTimePass(source, dayMs + hourMs);
      if ((await this.#syncUntilCurrent()).length === 0) return;
    }
    for (const checker of lake.tables.values()) checker.requireCurrent();
  }

  /** A storm seldom ends on a change that capture misses, which only a verification can then find. */
  async commitLate(): Promise<void> {
    const { world, source } = this.stage;
    const [table] = source.tables;
    if (!table.mode.misses?.includes("very late commit") || !world.random.chance(0.3)) return;
    await source.write(table, { staysOpen: true });
    await letTimePass(source, 40 * minuteMs);
    await source.write(table);
    await this.#finish("sync", table);
    await source.endTransaction("COMMIT");
    await this.converge();
  }

  /** Now and then, a table that has converged gets another name in the lake, amid writes, faults and other syncs. */
  async move(): Promise<void> {
    const { world, plan, source, scheduler, lake } = this.stage;
    const { random } = world;
    const [table] = source.tables;
    if (table.plan.mode !== "change-tracking" || table.plan.migration || table.plan.filters || !random.chance(0.15))
      return;
    world.count("a table moves");
    lake.move = new MoveChecker(table, lake.store.files);
    Object.assign(plan, { ambushRate: 0, changeRate: 0 });
    world.isCalm = false;
    const operations = ["sync", "approve", "sync", "sync of one table", "sync of a tick", "maintain", "sync"] as const;
    for (let started = 0; started < operations.length || this.#isBusy(); await this.#step()) {
      const idle = this.#workers.filter((worker) => !worker.operation);
      const isDue = !this.#isBusy() || scheduler.isAllStalled || random.chance(0.03);
      if (started === operations.length || idle.length === 0 || !isDue) continue;
      const worker = random.pick(idle);
      lake.move.isNamed = started > 0;
      await source.write(table);
      await worker.start(this.#setupOf(worker), this.#folder);
      this.#begin(worker, operations[started++], table);
    }

    world.isCalm = true;
    await source.calmDown();
    while (await scheduler.step());
    await this.#workers[0].start(this.#setupOf(this.#workers[0]), this.#folder);
    for (const name of ["approve", "sync", "maintain", "verify"] as const) await this.#finish(name, table);
    await lake.move.requireMoved(lake.tables.get(table.name).hasExcuse());
  }

  async close(): Promise<void> {
    await Promise.all(this.#workers.map(({ app }) => app.close()));
  }

  #switchHistoryOn(isLater: boolean): void {
    this.stage.world.keepsHistory = true;
    this.stage.world.count(`setting: history ${isLater ? "switched on later" : "on"}`);
  }

  #drawOperation(weights: typeof operationWeights, table: SourceTable): keyof typeof operationWeights {
    const { world, scheduler, lake } = this.stage;
    const { state } = lake.tables.get(table.name);
    if (!state) return "sync";
    if (state.stopped && world.random.chance(0.5)) return "resume";
    if (scheduler.isAllStalled && world.random.chance(0.2)) return "maintain";
    const drawn = world.random.chance(this.stage.plan.erasureRate) ? "erase" : world.random.weighted(weights);
    const needsKey = table.plan.mode === "cdc" ? ["rebuild", "verify", "repair", "erase"] : ["erase"];
    return needsKey.includes(drawn) && table.plan.keyedBy === "nothing" ? "sync" : drawn;
  }

  async #syncUntilCurrent(): Promise<{ table: SourceTable; error: Error }[]> {
    const { world, source, lake } = this.stage;
    for (let run = 1; ; run++) {
      for (const table of source.tables) {
        if (lake.tables.get(table.name).state?.stopped) await this.#finish("resume", table);
      }
      const reports = await this.#finish("sync", source.tables[0]);
      const problems = source.tables.flatMap((table) => {
        const report = reports.find(({ ref }) => ref?.table.name === table.name);
        try {
          lake.tables.get(table.name).requireCurrent();
          if (report.error || report.backlog > 0) throw new Violation(`the last sync says ${JSON.stringify(report)}`);
          return [];
        } catch (error) {
          return { table, error };
        }
      });
      if (problems.length === 0) world.count(`converged: in run ${run}`);
      if (problems.length === 0 || run === runsToConverge) return problems;
      world.nowMs += 5 * minuteMs;
      await source.runCaptureJob();
    }
  }

  #begin(worker: Worker, name: keyof typeof operationWeights, table: SourceTable) {
    return perform(worker, name, table).catch((error) => {
      this.stage.lake.failure ??= error;
    });
  }

  async #finish(name: keyof typeof operationWeights, table: SourceTable) {
    const reports = this.#begin(this.#workers[0], name, table);
    while (this.#isBusy()) await this.#step();
    return reports;
  }

  async #step(): Promise<void> {
    const { scheduler, lake } = this.stage;
    this.#silentSteps = (await scheduler.step()) ? 0 : this.#silentSteps + 1;
    if (lake.failure) throw lake.failure;
    if (this.#silentSteps > longestSilenceSteps)
      throw new Violation("an operation waits for something that never comes");
    if (++this.#steps > longestRunSteps) throw new Violation("an operation never ends");
  }

  #isBusy(): boolean {
    return this.#workers.some((worker) => worker.operation);
  }
}
