// Statements made of parts. A value always travels as a parameter, and so the text of a statement can be prepared.
import * as PgTypes from "@effect/sql-pg/PgTypes"
import * as Result from "effect/Result"
import template, { join, raw, type Sql } from "sql-template-tag"

// `raw` is for text of our own, never for input.
export { empty as NOTHING, join, raw, type Sql } from "sql-template-tag"

export type Scalar = string | number | boolean | null
type ColumnType = "text" | "bigint" | "integer" | "float8" | "boolean"
export type Columns = Readonly<Record<string, ColumnType>>
export type RowOf<Of extends Columns> = Record<keyof Of, Scalar>

/** Typed so that neither `undefined` nor an object can become a parameter. */
export const sql: (texts: TemplateStringsArray, ...values: (Scalar | Sql | PgTypes.Parameter)[]) => Sql = template

/** Scalars travel as text, so that a statement has the same parameter types each time. */
export const paramsOf = ({ values }: Sql): unknown[] =>
  values.map((value) => (typeof value === "object" ? value : String(value as Scalar)))

/** The conditions that are given. */
export const allOf = (...conditions: (Sql | undefined)[]): Sql =>
  join(
    conditions.filter((condition) => condition !== undefined),
    " AND ",
  )

export function array(type: ColumnType, values: readonly Scalar[]): Sql {
  if (type === "text") return sql`${Result.getOrThrow(PgTypes.array(values, PgTypes.OID.text))}`
  return sql`${`{${values.map(String).join(",")}}`}::${raw(type)}[]`
}

/** Any number of rows, as a table named `given`. */
export function given<Of extends Columns>(columns: Of, rows: readonly RowOf<Of>[]): Sql {
  const arrays = Object.entries(columns).map(([name, type]) =>
    array(
      type,
      rows.map((row) => row[name]!),
    ),
  )
  return sql`unnest(${join(arrays, ", ")}) AS given (${namesOf(columns)})`
}

export const namesOf = (columns: object): Sql => raw(Object.keys(columns).join(", "))
