// Plays the host's part inside the local host's worker: loads the app, fires its timer once, and ends.
const tell = (message: object) => setImmediate(() => process.emit("message", message, undefined));

process.send = ({ kind, functions, error }) => {
  if (error) throw new Error(error);
  if (kind === "loaded") {
    const [name] = Object.keys(functions.find(({ name }) => name === "tick").bindings);
    tell({ kind: "invoke", id: "1", functionName: "tick", request: { inputData: [{ name, data: { json: "{}" } }] } });
  }
  if (kind === "ended") tell({ kind: "terminate" });
  return true;
};

await import("../harness/functions-host/worker.ts");
