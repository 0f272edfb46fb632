import { fail, SqlError } from "../errors.ts";
import { rowsOf } from "../storage/packed-rows.ts";
import type { Expression, ExpressionOf, Query } from "../syntax/ast.ts";
import { collationNamed } from "../values/collation.ts";
import { converter } from "../values/convert.ts";
import { familyOf, type SqlType, type Value } from "../values/types.ts";
import { arithmetic, negation } from "./arithmetic.ts";
import { compileCondition } from "./conditions.ts";
import { callFunction, callMember } from "./functions/call.ts";
import { coerce, once, unify } from "./operands.ts";
import { compileQuery } from "./query.ts";
import type { Scalar, Scope } from "./scope.ts";

export function compileScalar(expression: Expression, scope: Scope): Scalar {
  switch (expression.kind) {
    case "literal":
      return literal(expression, scope);
    case "column":
      return scope.column(expression.name);
    case "variable": {
      const functionParameter = scope.find([expression.name]);
      if (functionParameter) return scope.read(functionParameter);
      const variable = scope.variable(expression.name);
      return { type: variable.type, nullable: true, get: () => variable.value };
    }
    case "arithmetic":
      return arithmetic(expression.operator, operandOf(expression.left, scope), operandOf(expression.right, scope));
    case "negate":
      return negation(compileScalar(expression.operand, scope));
    case "call":
      return scope.compileOverRows?.(expression) ?? callFunction(expression, scope);
    case "rowNumber":
      return (
        scope.compileOverRows?.(expression) ??
        fail(4108, "Windowed functions can only appear in the SELECT or ORDER BY clauses.")
      );
    case "member":
      return callMember(expression, scope);
    case "convert":
      return conversion(expression, scope);
    case "collate":
      return collated(expression, scope);
    case "case":
      return choice(expression, scope);
    case "subquery":
      return subquery(expression.query, scope);
    default:
      throw new SqlError(102, "Incorrect syntax: a condition or DEFAULT stands where a value is expected.", 15);
  }
}

/** The value of an expression that uses no column. */
export function evaluate(expression: Expression, scope: Scope, type: SqlType): Value {
  return coerce(compileScalar(expression, scope), type).get();
}

function literal({ type: written, value }: ExpressionOf<"literal">, { database }: Scope): Scalar {
  if (typeof value !== "string")
    return { type: written, nullable: value === null, untyped: value === null, get: () => value };
  const { collation } = database;
  if (written.name === "nvarchar") return { type: { ...written, collation }, nullable: false, get: () => value };
  // Without the N prefix, a literal goes through the database's code page.
  const bytes = collation.codePage.encode(value);
  const text = collation.codePage.decode(bytes);
  return {
    type: { ...written, collation, length: Math.max(written.length, bytes.length) },
    nullable: false,
    get: () => text,
  };
}

/** Beside a decimal, an integer constant counts only for the digits that it has. */
function operandOf(expression: Expression, scope: Scope): Scalar {
  const scalar = compileScalar(expression, scope);
  if (expression.kind !== "literal" || scalar.type.name !== "int") return scalar;
  return { ...scalar, digits: String(expression.value).length };
}

function conversion({ operand, type: syntax, style, lenient }: ExpressionOf<"convert">, scope: Scope): Scalar {
  const source = compileScalar(operand, scope);
  const declared = scope.database.type(syntax, 30);
  if (declared.alias && declared.alias.name !== "sysname")
    fail(243, `Type ${declared.alias.name} is not a defined system type.`);
  const keepsCollation = familyOf(source.type) === "text";
  const type = keepsCollation ? { ...declared, collation: source.type.collation } : declared;
  const { get, collationRank } = coerce(source, type, { explicit: true, style });
  const convert = lenient ? orNull(get) : get;
  return {
    type,
    nullable: true,
    collationRank: keepsCollation ? collationRank : 0,
    get: operand.kind === "literal" ? once(convert) : convert,
  };
}

function orNull(get: () => Value): () => Value {
  return () => {
    try {
      return get();
    } catch (error) {
      if (error instanceof SqlError && error.number < 50_000) return null;
      throw error;
    }
  };
}

function collated({ operand, collation: name }: ExpressionOf<"collate">, scope: Scope): Scalar {
  const { type: from, get, nullable } = compileScalar(operand, scope);
  if (familyOf(from) !== "text") fail(447, `Expression type ${from.name} is invalid for COLLATE clause.`);
  const isDefault = /^(database|catalog)_default$/i.test(name);
  const type = { ...from, collation: isDefault ? scope.database.collation : collationNamed(name) };
  const convert = converter(from, type);
  return { type, nullable, collationRank: 2, get: () => convert(get()) };
}

function choice({ branches, otherwise }: ExpressionOf<"case">, scope: Scope): Scalar {
  const tests = branches.map(({ when }) => compileCondition(when, scope));
  const results = [...branches.map(({ result }) => result), ...(otherwise ? [otherwise] : [])].map((result) =>
    compileScalar(result, scope),
  );
  if (results.every((result) => result.untyped))
    fail(
      8133,
      "At least one of the result expressions in a CASE specification must be an expression other than the NULL constant.",
    );
  const common = unify(results);
  const getters = results.map((result) => coerce(result, common.type).get);
  const get = () => {
    const taken = tests.findIndex((test) => test());
    return getters[taken < 0 ? tests.length : taken]?.() ?? null;
  };
  return { ...common, nullable: !otherwise || results.some((result) => result.nullable), get };
}

function subquery(query: Query, scope: Scope): Scalar {
  const [relation, outerColumns] = scope.track(() => compileQuery(query, scope, "nested"));
  if (relation.columns.length > 1)
    fail(
      116,
      "Only one expression can be specified in the select list when the subquery is not introduced with EXISTS.",
    );
  const get = () => {
    const [row, another] = rowsOf(relation.rows());
    if (another) fail(512, "Subquery returned more than 1 value.");
    return row ? row[0] : null;
  };
  const { type, mask, collationRank } = relation.columns[0];
  return { type, mask, collationRank, nullable: true, get: outerColumns.length > 0 ? get : once(get) };
}
