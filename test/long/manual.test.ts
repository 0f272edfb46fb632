import { expect } from "vitest";
import { read, transcripts } from "../docs/markdown.ts";
import { follow } from "../docs/transcript.ts";
import { test } from "../harness/scenario.ts";

test.for(transcripts)("%s shows what really comes out (update it with --update)", async (page, { folder }) => {
  await expect(await follow(read(page), folder)).toMatchFileSnapshot(`../../${page}`);
});
