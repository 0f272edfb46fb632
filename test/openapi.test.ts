import { Validator } from "@seriousme/openapi-schema-validator";
import { expect, test } from "vitest";
import { z } from "zod";
import { captureModes } from "../lib/core/settings.ts";
import { endpoints } from "../lib/http/endpoints.ts";
import { manifestKinds } from "../lib/log/manifest.ts";
import { openApiDocument, openApiPaths } from "./harness/openapi.ts";

// Answers are held against the description where they are made, in http.test.ts.

test("the description is valid OpenAPI", async () => {
  expect(await new Validator().validate(structuredClone(openApiDocument))).toEqual({ valid: true });
});

test("it describes every endpoint and no other", () => {
  const described = Object.entries(openApiPaths).flatMap(([path, operations]) =>
    Object.keys(operations).map((method) => `${method.toUpperCase()} ${path}`),
  );
  expect(described.sort()).toEqual(endpoints.map(({ method, path }) => `${method} ${path}`).sort());
});

test.for(endpoints.filter(({ input }) => input))("it gives the input that $path takes", ({ method, path, input }) => {
  const { parameters, requestBody } = openApiPaths[path][method.toLowerCase()];
  const body = requestBody?.content["application/json"];
  const described = body?.schema ?? {
    properties: Object.fromEntries(parameters.map(({ name, schema }) => [name, schema])),
    required: parameters.filter(({ required }) => required).map(({ name }) => name),
  };
  expect(rulesOf(described)).toEqual(rulesOf(z.toJSONSchema(input, { io: "input" })));
  if (body) expect(input.safeParse(body.example).error).toBeUndefined();
});

test("it lists every capture mode and kind of run", () => {
  const { TableStatus, Run } = openApiDocument.components.schemas;
  expect(TableStatus.properties.mode.enum).toEqual(captureModes);
  expect(Run.properties.kind.enum).toEqual(manifestKinds);
});

function rulesOf({ properties, required = [] }) {
  const fields = Object.entries(properties).map(([name, { description: _, ...rules }]) => [name, rules]);
  return { required, fields: Object.fromEntries(fields) };
}
