// Loaded into `tidemark serve` with --expose-gc. At SIGHUP it logs the memory that is in use once the garbage is gone.
import { setTimeout } from "node:timers/promises";
import { getHeapCodeStatistics } from "node:v8";

process.on("SIGHUP", async () => {
  // Buffers are freed a moment after the collection that finds them.
  for (let pass = 0; pass < 3; pass++) await setTimeout(100, globalThis.gc());
  const { code_and_metadata_size: machineCode, bytecode_and_metadata_size: bytecode } = getHeapCodeStatistics();
  console.error(JSON.stringify({ event: "memory", code: machineCode + bytecode, ...process.memoryUsage() }));
});
