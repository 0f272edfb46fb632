// The timer's work in a process of its own, with no queue to hand anything to.

import { openApp } from "../../lib/commands/app.ts";
import { tick } from "../../lib/work/tick.ts";

const app = await openApp(process.env);
const fanOut = { board: { list: async () => [] }, dispatch: async () => {} };
console.log(JSON.stringify(await tick({ app, fanOut, onReport() {} })));
await app.close();
