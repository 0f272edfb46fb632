import { TidemarkError } from "../core/errors.ts";

export function unwritable(file: string, cause: unknown): TidemarkError {
  return new TidemarkError("PARQUET_FAILED", {
    message: `${file} cannot be written: ${(cause as Error).message}.`,
    remedy: "Nothing was committed. Run it again, and please report the message if it stays.",
    cause,
  });
}
