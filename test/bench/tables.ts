/** A column, and in DuckDB's SQL the value that row `n` holds. The checks compare outputs with that. */
export interface BenchColumn {
  name: string;
  sqlType: string;
  value: string;
  /** After this many rows its values come round again, so that the server can fill it from a pool. */
  period?: number;
}

export interface BenchTable {
  name: string;
  columns: BenchColumn[];
  /** How many of the first columns are the key. One unless set. */
  keyLength?: number;
}

export const customer: BenchTable = {
  name: "Customer",
  columns: [
    { name: "CustomerID", sqlType: "int", value: "n" },
    { name: "FirstName", sqlType: "nvarchar(50)", value: "'FN' || n" },
    { name: "LastName", sqlType: "nvarchar(50)", value: "'LN' || n" },
    { name: "PhoneNumber", sqlType: "nvarchar(20)", value: "'555-' || n % 10000" },
    { name: "Email", sqlType: "nvarchar(100)", value: "'user' || n || '@email.com'" },
    pooled("City", "nvarchar(50)", 5, "['New York', 'Los Angeles', 'Chicago', 'Houston', 'Phoenix'][i + 1]"),
    pooled("Status", "char(1)", 10, "if(i = 0, 'I', 'A')"),
    pooled("ModifiedDate", "datetime2", 300_000, "TIMESTAMP '2024-01-01' + to_minutes(i * 7919 % 300000)"),
  ],
};

const instant = (unit: string, perSecond: number) => `TIMESTAMP '2020-01-01' + to_${unit}(${below(150e6 * perSecond)})`;

export const wide: BenchTable = {
  name: "Wide",
  columns: [
    { name: "ID", sqlType: "int", value: "n" },
    pooled("Account", "bigint", 100_003, below(9e18)),
    pooled("Product", "int", 5003, below(1e6)),
    pooled("Seller", "int", 50_021, sometimes(below(2e9))),
    pooled("Quantity", "smallint", 499, below(500)),
    pooled("Priority", "tinyint", 7, "i"),
    pooled("IsPaid", "bit", 1009, `${below(3)} > 0`),
    pooled("IsGift", "bit", 1013, sometimes(`${below(9)} = 0`)),
    pooled("Price", "decimal(18,2)", 20_011, `${below(1e7)}::DECIMAL(16,0) * 0.01`),
    pooled("Total", "decimal(18,2)", 100_019, `${below(9e15)}::DECIMAL(18,0)::DECIMAL(20,0) * 0.11`),
    pooled("Rate", "decimal(28,8)", 100_043, sometimes(`${below(9e18)}::DECIMAL(20,0) * 0.00000001`)),
    pooled("Tax", "money", 100_049, `${below(9e17)}::DECIMAL(19,0) * 0.0001`),
    pooled("Weight", "real", 10_007, `${below(1e5)} / 8`),
    pooled("Score", "float", 100_057, `${below(1e15)} / 7`),
    pooled("OrderDate", "date", 1801, `DATE '2020-01-01' + ${below(1800)}::INT`),
    pooled("Slot", "time(3)", 10_009, `TIME '00:00' + to_milliseconds(${below(86_400_000)})`),
    pooled("Created", "datetime", 100_069, `TIMESTAMP '2020-01-01' + to_milliseconds(${below(15e9)} * 10)`),
    pooled("Shipped", "datetime2(3)", 100_103, sometimes(instant("milliseconds", 1e3))),
    pooled("Modified", "datetime2(7)", 100_109, `make_timestamp_ns((16e15::BIGINT + ${below(1e15)}) * 100)`),
    pooled("Seen", "datetimeoffset(3)", 100_129, `(${instant("milliseconds", 1e3)})::VARCHAR || ' +05:30'`),
    pooled("Token", "uniqueidentifier", 100_151, "md5(i::VARCHAR)::UUID"),
    pooled("Digest", "varbinary(16)", 100_153, sometimes("unhex(md5(i::VARCHAR))")),
    pooled("Currency", "char(3)", 4, "['EUR', 'USD', 'GBP', 'JPY'][i + 1]"),
    pooled("Reference", "varchar(20)", 100_169, `'SO-' || ${below(1e10)}`),
    pooled(
      "Street",
      "nvarchar(60)",
      100_183,
      `${below(999)} || ' ' || ${words("Mill Église High Straße Park Lane", 2)}`,
    ),
    pooled("Note", "nvarchar(200)", 100_189, sometimes(words("please leave the parcel at door after noon call", 6))),
  ],
};

export const text: BenchTable = {
  name: "Text",
  columns: [
    { name: "ID", sqlType: "int", value: "n" },
    pooled("Russian", "nvarchar(100)", 100_003, words("заказ склад доставка клиент оплата город улица дом счёт", 4)),
    pooled("Chinese", "nvarchar(100)", 100_019, words("订单 仓库 送货 客户 付款 城市 街道 发票 退货 电话", 7)),
    pooled("Arabic", "nvarchar(100)", 100_043, words("طلب مستودع توصيل عميل دفع مدينة شارع فاتورة", 4)),
    pooled("Mixed", "nvarchar(100)", 100_049, words("ご注文 배송 ग्राहक πόλη order 📦 👍 2024", 5)),
    pooled("Legacy", "varchar(50) COLLATE Cyrillic_General_CI_AS", 100_057, words("Иван Пётр Анна Ольга Юрий", 2)),
  ],
};

/** Rows of the GUID table, whose keys are spread evenly over the server's order. Twenty million fit. */
export const guidStep = 14_000_029;
export const guidFactors = [2_654_435_761, 2_246_822_519, 3_266_489_917];
const [first, second, third] = guidFactors.map((factor) => `n * ${factor} % ${2 ** 32}`);

export const guid: BenchTable = {
  name: "Account",
  columns: [
    {
      name: "AccountID",
      sqlType: "uniqueidentifier",
      value: `printf('%08x%08x%04x%012x', ${first}, ${second}, ${third} % 65536, n * ${guidStep})::UUID`,
    },
    pooled("Name", "nvarchar(50)", 100_003, `'Account ' || ${below(1e8)}`),
    pooled("Email", "nvarchar(100)", 100_019, `'user' || ${below(1e8)} || '@email.com'`),
    pooled("Balance", "decimal(18,2)", 100_043, `${below(1e8)}::DECIMAL(16,0) * 0.01`),
    ...customer.columns.slice(-3),
  ],
};

/** Mostly NULLs, accented text and decimals. */
export const sparse: BenchTable = {
  name: "Claim",
  columns: [
    { name: "ClaimID", sqlType: "int", value: "n" },
    pooled("Claimant", "nvarchar(80)", 100_003, words("Zoë Müller José Søren Łukasz François Ingrid Smith Nuñez", 2)),
    pooled("Town", "varchar(40)", 2003, seldom(1, 2, words("Genève Köln Málaga Århus Besançon Leeds", 1))),
    pooled("Cause", "nvarchar(200)", 100_019, seldom(1, 4, words("dégât des eaux après tempête à la façade", 7))),
    pooled("Claimed", "decimal(12,2)", 100_043, `${below(1e9)}::DECIMAL(10,0) * 0.01`),
    pooled("Paid", "decimal(12,2)", 100_049, seldom(2, 5, `${below(1e9)}::DECIMAL(10,0) * 0.01`)),
    pooled("Excess", "decimal(7,2)", 211, seldom(1, 3, `${below(40)}::DECIMAL(5,0) * 25.00`)),
    pooled("Reserve", "decimal(38,6)", 100_057, seldom(1, 10, `${below(9e18)}::DECIMAL(30,0) * 0.000001`)),
    pooled("Share", "decimal(9,6)", 10_007, seldom(1, 5, `${below(1e6)}::DECIMAL(7,0) * 0.000001`)),
    pooled("Adjuster", "int", 1009, seldom(1, 3, below(400))),
    pooled("Settled", "date", 3001, seldom(2, 5, `DATE '2018-01-01' + ${below(3000)}::INT`)),
    pooled("Reopened", "datetime2(0)", 100_069, seldom(1, 50, instant("seconds", 1))),
    pooled("IsFraud", "bit", 5003, seldom(1, 20, `${below(2)} = 0`)),
    pooled("Remark", "nvarchar(400)", 100_103, seldom(1, 25, words("Rücksprache nötig café naïve señal över", 12))),
  ],
};

const oftenOne = "if(i % 1000 = 0, 500, 1)";

export const orderLine: BenchTable = {
  name: "OrderLine",
  keyLength: 2,
  columns: [
    { name: "OrderNo", sqlType: "varchar(20)", value: "printf('SO-%08d', n // 4)" },
    pooled("Line", "smallint", 4, "i + 1"),
    pooled("Shop", "int", 300, "i"),
    pooled("Product", "nvarchar(40)", 5003, `'Größe ' || ${below(1e6)}`),
    pooled("Quantity", "decimal(12,3)", 499, `${below(1e5)}::DECIMAL(9,0) * 0.001`),
    pooled("Discount", "decimal(19,4)", 20_011, sometimes(`${below(1e7)}::DECIMAL(15,0) * 0.0001`)),
    pooled("Shipped", "date", 1801, sometimes(`DATE '2020-01-01' + ${below(1800)}::INT`)),
    pooled(
      "Note",
      "nvarchar(max)",
      10_007,
      sometimes(`repeat(${words("ring twice at the back door", 3)}, ${oftenOne})`),
    ),
    pooled("Modified", "datetime2(3)", 100_003, instant("milliseconds", 1e3)),
  ],
};

/** The key of row `n` in T-SQL. For a GUID it is a bound: above that row's key and below the next. */
export function keyBound(table: BenchTable, n: number): string {
  if (table !== guid) return String(n);
  return `'00000000-0000-0000-0000-${(n * guidStep + 1).toString(16).padStart(12, "0")}'`;
}

/** `value` is written in terms of `i`, the row's place in the pool. */
function pooled(name: string, sqlType: string, period: number, value: string): BenchColumn {
  return { name, sqlType, period, value: value.replaceAll(/\bi\b/g, `(n % ${period})`) };
}

function below(limit: number): string {
  return `(hash(i) % ${BigInt(limit)})::BIGINT`;
}

/** NULL in one row of five. */
function sometimes(value: string): string {
  return `if(hash(i, 'null') % 5 = 0, NULL, ${value})`;
}

/** A value in `some` rows out of `every`, and NULL in the others. */
function seldom(some: number, every: number, value: string): string {
  return `if(hash(i, 'null') % ${every} < ${some}, ${value}, NULL)`;
}

function words(vocabulary: string, count: number): string {
  const choices = vocabulary.split(" ").map((word) => `'${word}'`);
  const word = (place: number) => `[${choices}][1 + (hash(i * 16 + ${place}) % ${choices.length})::INT]`;
  return `concat_ws(' ', ${Array.from({ length: count }, (_, place) => word(place))}, ${below(1e5)})`;
}
