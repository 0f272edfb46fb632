import type { Problem } from "./api.ts";
import { type Child, element } from "./dom.ts";
import type { Tone } from "./health.ts";

/** The commands that remedies name, and the control that does the same for the table that is shown. */
const controls: [command: RegExp, control: string][] = [
  [/^resume /, "“Resume”"],
  [/^approve\b/, "“Approve”"],
  [/^verify .* --repair$/s, "“Repair”"],
  [/^replay .* --reload$/s, "“Replay” and choose “Reload”"],
  [/^replay .* --rebuild$/s, "“Replay” and choose “Rebuild”"],
  [/^sync\b/, "“Sync now”"],
];

/** Stands for a backtick that belongs to a name, and so marks no code. Unicode keeps it for a program's own use. */
const namesBacktick = "\uFDD1";

let namesWithBackticks: string[] = [];

/** By their parts, since a message may leave out the source or add brackets. */
export function learnNames(tables: { table: string }[]): void {
  const parts = tables.flatMap(({ table }) => table.split(/[./[\]]/)).filter((part) => part.includes("`"));
  namesWithBackticks = parts.sort((a, b) => b.length - a.length);
}

function protectNames(text: string): string {
  return namesWithBackticks.reduce((result, name) => {
    const literal = name.replace(/[$()*+?\\^{|}]/g, "\\$&");
    return result.replace(new RegExp(`(?<=^|[ ./[])${literal}`, "g"), () => name.replaceAll("`", namesBacktick));
  }, text);
}

/** A command that the page has no control for stays as it is. The result is for `paragraph`. */
export function withControls(text: string): string {
  return protectNames(text)
    .replace(/(Run |run |with )?`tidemark ([^`]*)`/g, (whole, verb: string | undefined, command: string) => {
      const [, control] = controls.find(([pattern]) => pattern.test(command)) ?? [];
      if (!control) return whole;
      if (verb === "with ") return `with ${control.replace(" and choose", ", then")}`;
      return `${verb === "Run " ? "Press" : "press"} ${control}`;
    })
    .replace("sync it by name", "press “Sync now”");
}

/** Shows what is in backticks as code, and times as the reader's own. */
export function paragraph(text: string): HTMLElement {
  const parts = protectNames(text)
    .split(/`([^`]*)`/)
    .map((part) => part.replaceAll(namesBacktick, "`"))
    .map((part, index) => (index % 2 ? element("code", {}, part) : withLocalTimes(part)));
  return element("p", {}, ...parts);
}

export function box(tone: Tone | "", title: string | undefined, ...content: Child[]): HTMLElement {
  const children = content.map((child) => (typeof child === "string" && child ? paragraph(child) : child));
  return element("div", { className: `box ${tone}` }, title && element("strong", {}, title), ...children);
}

/** For a problem of the table that is shown. */
export function problemBox({ code, message, remedy }: Problem): HTMLElement {
  return box("bad", code, message, withControls(remedy));
}

/** Its click is handled by the document, since a refresh may keep the button that was there before. */
export function actionButton(action: string, label: string, isAllowed = true): HTMLElement {
  return element("button", { type: "button", name: "action", value: action, disabled: !isAllowed }, label);
}

export function localTime(iso: string): string {
  return new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

export function withLocalTimes(text: string): string {
  return text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, localTime);
}

export function shortTime(iso: string): string {
  const isToday = new Date(iso).toDateString() === new Date().toDateString();
  return new Date(iso).toLocaleString(undefined, {
    ...(!isToday && { month: "short", day: "numeric" }),
    hour: "numeric",
    minute: "2-digit",
  });
}
