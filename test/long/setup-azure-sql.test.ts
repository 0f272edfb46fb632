import { describe, expect } from "vitest";
import { trackedTable } from "../harness/scenario.ts";
import { doctor, standInTest, test, withCode } from "./setup-fixture.ts";

describe("on Azure SQL Database", () => {
  test.override({ profile: "azure-sql" });

  standInTest("the user of an earlier identity is made again, with its grants", async ({ database, tidemark }) => {
    const [former, present] = ["11111111-2222-3333-4444-555555555555", "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"];
    const forIdentity = (id) => doctor(tidemark, "--identity", "app", "--client-id", id);
    await database.run(`${trackedTable("dbo.t", "id int PRIMARY KEY")} EXEC standin.new_identity 'app', '${former}'`);
    await database.run((await forIdentity(former)).script);
    expect((await forIdentity(former)).healthy).toBe(true);

    await database.run(`EXEC standin.new_identity 'app', '${present}'`);
    const { findings, script } = await forIdentity(present);
    expect(findings[0]).toMatchObject({ code: "SQL_LOGIN_FAILED", message: expect.stringContaining(former) });
    await database.run(`${script}\nGO\n${script}`);
    expect(await forIdentity(present)).toMatchObject({ healthy: true, script: "" });
    for (const usage of [
      ["--client-id", present],
      ["--identity", "app", "--client-id", "x'"],
    ])
      expect((await tidemark("doctor", ...usage)).status).toBe(2);
  });

  standInTest(
    "a schedule that keeps a serverless database awake is shown with its cost",
    async ({ database, env, tidemark }) => {
      const warnings = async () => withCode(await doctor(tidemark), "SERVERLESS_KEPT_AWAKE");
      await database.run(trackedTable("dbo.t", "id int PRIMARY KEY"));
      expect(await warnings()).toEqual([]);
      await database.run("EXEC standin.service_objective 'GP_S_Gen5_2'");
      expect(await warnings()).toMatchObject([
        { severity: "warning", message: expect.stringMatching(/never pauses\..*\$190/) },
      ]);
      env.TIDEMARK_SCHEDULE = /0 0 \*\/6 \* \* \*/.exec((await warnings())[0].remedy)[0];
      expect(await warnings()).toEqual([]);
    },
  );
});
