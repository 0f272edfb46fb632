// Carries out what the user has agreed to, and keeps its notice true from the first moment to the end.
import { type Answer, answerTo, type Order } from "./actions.ts";
import { Remembered } from "./address.ts";
import { type JobView, type Problem, readJob } from "./api.ts";
import { addNotice, dropNotice, type Notice } from "./notices.ts";
import { box, problemBox } from "./parts.ts";

interface Screen {
  render(): void;
  refresh(): Promise<void>;
}

const slowestPollMs = 10_000;

/** So that a reload goes on following them. */
const openJobs = new Remembered<{ table: string; title: string; job: JobView }[]>("jobs", []);

export async function carryOut(table: string, { title, send }: Order, screen: Screen): Promise<void> {
  const notice = addNotice(table, box("busy", undefined, `${title} has been asked for…`));
  screen.render();
  const answer = await send()
    .then((sent) => ("id" in sent ? follow(notice, title, sent, screen) : sent))
    .catch((problem: Problem): Answer => ({ box: problemBox(problem) }));
  if (answer.box) Object.assign(notice, { box: answer.box, ended: { holds: answer.holds } });
  const refreshing = screen.refresh();
  screen.render();
  await refreshing;
  // Until now, the status on the screen was from before the action.
  if (!answer.box) dropNotice(notice);
  screen.render();
}

export function followOpenJobs(screen: Screen): void {
  for (const { table, title, job } of openJobs.value) carryOut(table, { title, send: async () => job }, screen);
}

async function follow(notice: Notice, title: string, accepted: JobView, screen: Screen): Promise<Answer> {
  const others = () => openJobs.value.filter(({ job }) => job.id !== accepted.id);
  openJobs.value = [...others(), { table: notice.table, title, job: accepted }];
  try {
    let job = accepted;
    for (let waitMs = 250; job.state === "queued" || job.state === "running"; waitMs *= 1.5) {
      notice.box = box("busy", undefined, `${title} is ${job.state}. It goes on if you close this page.`);
      screen.render();
      await new Promise((resolve) => setTimeout(resolve, Math.min(waitMs, slowestPollMs)));
      job = await readJob(job.id).catch((problem: Problem) => {
        // The job outlives a dropped connection.
        if (problem.code !== "UNKNOWN_JOB") return job;
        throw {
          ...problem,
          message: `${title}: Tidemark no longer knows of it.`,
          remedy: "Look at the table's runs, and start it again if need be.",
        };
      });
    }
    return answerTo(title, job);
  } finally {
    openJobs.value = others();
  }
}
