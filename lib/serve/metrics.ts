/** One metric of Prometheus's text format. */
export interface Metric {
  name: string;
  type: "gauge" | "counter";
  help: string;
  samples: Sample[];
}

/** A value that is not known is left out, since any number would be a lie. */
export type Sample = [value: number | undefined, labels?: Record<string, string>];

export const metricsType = "text/plain; version=0.0.4; charset=utf-8";

export function gauge(name: string, help: string, samples: Sample[]): Metric {
  return { name, type: "gauge", help, samples };
}

export function counter(name: string, help: string, samples: Sample[]): Metric {
  return { name, type: "counter", help, samples };
}

export function metricsText(metrics: Metric[]): string {
  const lines = metrics.flatMap(({ name, type, help, samples }) => [
    `# HELP ${name} ${help}`,
    `# TYPE ${name} ${type}`,
    ...samples.flatMap(([value, labels]) => (value === undefined ? [] : `${name}${labelsText(labels)} ${value}`)),
  ]);
  return `${lines.join("\n")}\n`;
}

function labelsText(labels?: Record<string, string>): string {
  if (!labels) return "";
  const escaped = (value: string): string => value.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");
  return `{${Object.entries(labels).map(([name, value]) => `${name}="${escaped(value)}"`)}}`;
}
