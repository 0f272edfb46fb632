import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { asTidemarkError, TidemarkError } from "../core/errors.ts";
import { addApproveCommand, addRemoveCommand } from "./confirmed-commands.ts";
import { addDoctorCommand } from "./doctor-command.ts";
import { addEraseCommand } from "./erase-command.ts";
import { addInitCommand } from "./init-command.ts";
import { Invocation, type Surroundings } from "./invocation.ts";
import { addMaintainCommand } from "./maintain-command.ts";
import { addPauseCommands } from "./pause-commands.ts";
import { addPlanCommand } from "./plan-command.ts";
import { addReplayCommand } from "./replay-command.ts";
import { addServeCommand } from "./serve-command.ts";
import { addShowCommand } from "./show-command.ts";
import { addStatusCommand } from "./status-command.ts";
import { addSyncCommand } from "./sync-command.ts";
import { addVerifyCommand } from "./verify-command.ts";

const commands = [
  addInitCommand,
  addDoctorCommand,
  addPlanCommand,
  addSyncCommand,
  addServeCommand,
  addApproveCommand,
  addStatusCommand,
  addShowCommand,
  addReplayCommand,
  addVerifyCommand,
  addPauseCommands,
  addMaintainCommand,
  addEraseCommand,
  addRemoveCommand,
];

const settingsHelp = `
Settings:
  TIDEMARK_SQL      SQL Server connection string
  TIDEMARK_LAKE     a folder (./lake unless set), https://ACCOUNT.blob.core.windows.net/CONTAINER,
                    or azure://CONTAINER with a connection string in TIDEMARK_STORAGE
  TIDEMARK_CONFIG   the optional configuration file (tidemark.yaml unless set)

Exit status: 0, 1 when a table failed or differs, 2 for bad usage or configuration.`;

/** Runs one command line and returns its exit status. */
export async function runProgram(args: string[], surroundings: Surroundings): Promise<number> {
  const invocation = new Invocation(surroundings, args.includes("--json"));
  const program = new Command("tidemark")
    .description("Keeps a Parquet and Delta lake in step with SQL Server.")
    .version(manifest.version)
    .option("--json", "print one JSON object instead of text")
    .addHelpText("after", settingsHelp)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => surroundings.stdout.write(text),
      writeErr: (text) => surroundings.stderr.write(text),
      outputError: () => {},
    })
    .exitOverride();
  for (const add of commands) add(program, invocation);
  let chosen: string | undefined;
  program.hook("preSubcommand", (_, command) => {
    chosen = command.name();
  });

  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return 0;
    invocation.fail(error instanceof CommanderError ? usageError(error, chosen) : asTidemarkError(error));
  } finally {
    await invocation.close();
  }
  return invocation.exitStatus;
}

function usageError(error: CommanderError, command?: string): TidemarkError {
  const message =
    error.code === "commander.help"
      ? "No command was given."
      : error.message.replace(/^error: /, "").replace("\n", " ");
  const remedy = command
    ? `\`tidemark ${command} --help\` lists its arguments and options.`
    : "`tidemark --help` lists the commands.";
  return new TidemarkError("BAD_USAGE", { message, remedy });
}
