import { isRealServer } from "../harness/database.ts";
import { asAdministrator, test as scenario } from "../harness/scenario.ts";

export const test = scenario.extend(asAdministrator);
export const standInTest = test.skipIf(isRealServer);

export const plainTable = (name) => `CREATE TABLE ${name} (id int PRIMARY KEY, v int); INSERT ${name} VALUES (1, 1);`;
export const partitioned = `CREATE PARTITION FUNCTION tens (int) AS RANGE RIGHT FOR VALUES (10);
  CREATE PARTITION SCHEME by_tens AS PARTITION tens ALL TO ([PRIMARY]);
  CREATE TABLE dbo.sales (id int PRIMARY KEY, amount int) ON by_tens (id);
  CREATE TABLE dbo.staging (id int PRIMARY KEY, amount int);`;

export const doctor = async (tidemark, ...options: string[]) => (await tidemark("doctor", "--json", ...options)).json;
export const withCode = ({ findings }, code) => findings.filter((finding) => finding.code === code);
export const tracked = async (database) =>
  (await database.query("SELECT OBJECT_NAME(object_id) AS name FROM sys.change_tracking_tables ORDER BY 1")).map(
    ({ name }) => name,
  );
