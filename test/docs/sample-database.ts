import { trackedTable } from "../harness/tracked-table.ts";

const period = `ValidFrom datetime2 GENERATED ALWAYS AS ROW START, ValidTo datetime2 GENERATED ALWAYS AS ROW END,
  PERIOD FOR SYSTEM_TIME (ValidFrom, ValidTo)`;

/** The tables that the manual's examples speak of. A page gets those that it names, and always dbo.Customer. */
export const sampleTables: Record<string, string> = {
  Customer: `${trackedTable("dbo.Customer", "Id int PRIMARY KEY, Name nvarchar(50), Town nvarchar(50), Email varchar(50), PhoneNumber varchar(20)")}
    INSERT dbo.Customer VALUES (42, N'Ada', N'Bergen', 'ada@example.com', '555-0101'), (43, N'Bo', N'Oslo', NULL, NULL)`,
  Orders: `${trackedTable("dbo.Orders", "Id int PRIMARY KEY, TenantId int, Status varchar(10)")}
    INSERT dbo.Orders VALUES (7, 7, 'open')`,
  OrderLines: `${trackedTable("dbo.OrderLines", "OrderId int, Line int, TenantId int, PRIMARY KEY (OrderId, Line)")}
    INSERT dbo.OrderLines VALUES (7, 1, 7), (7, 2, 7)`,
  OrderTypes: trackedTable("dbo.OrderTypes", "Id int PRIMARY KEY"),
  Archive: trackedTable("dbo.Archive", "Id int PRIMARY KEY"),
  Scratch: trackedTable("dbo.Scratch1", "Id int PRIMARY KEY"),
  SalesLine: trackedTable("dbo.SalesLine", "No_ int PRIMARY KEY, [Amount (LCY)] decimal(18, 2)"),
  "Sales Line": trackedTable("dbo.[Sales Line]", "Id int PRIMARY KEY, [Posting Date] date, Type int"),
  Ledger: "CREATE TABLE dbo.Ledger (Id int PRIMARY KEY, Amount money)",
  Employee: `CREATE TABLE dbo.Employee (Id int PRIMARY KEY, ${period}) WITH (SYSTEM_VERSIONING = ON)`,
  Price: "CREATE TABLE dbo.Price (Id int PRIMARY KEY, Version rowversion)",
  Prices: "CREATE TABLE dbo.Prices (Id int PRIMARY KEY, Version rowversion)",
  Stock: "CREATE TABLE dbo.Stock (Id int PRIMARY KEY, Quantity int)",
  Ticket: "CREATE TABLE dbo.Ticket (Id int PRIMARY KEY, ModifiedDate datetime2)",
  OpenOrders: "CREATE VIEW dbo.OpenOrders AS SELECT Id AS OrderID FROM dbo.Customer",
  ImportLog: "CREATE TABLE dbo.ImportLog (Line nvarchar(100))",
};
