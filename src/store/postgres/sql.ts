// Statements made of parts. A value always travels as a parameter, and so the text of a statement can be prepared.
import * as PgTypes from "@effect/sql-pg/PgTypes"
import * as Result from "effect/Result"

export type Scalar = string | number | boolean | null
type ColumnType = "text" | "bigint" | "integer" | "float8" | "boolean"
export type Columns = Readonly<Record<string, ColumnType>>
export type RowOf<Of extends Columns> = Record<keyof Of, Scalar>

type Value = Scalar | Sql | PgTypes.Parameter

export class Sql {
  readonly #texts: readonly string[]
  readonly #values: readonly Value[]

  constructor(texts: readonly string[], values: readonly Value[]) {
    this.#texts = texts
    this.#values = values
  }

  /** Adds the values to `params`, scalars as text, so that a statement has the same parameter types each time. */
  compile(params: unknown[]): string {
    let text = this.#texts[0] ?? ""
    this.#values.forEach((value, at) => {
      if (value instanceof Sql) text += value.compile(params)
      else text += `$${params.push(typeof value === "object" ? value : String(value))}`
      text += this.#texts[at + 1] ?? ""
    })
    return text
  }
}

export const sql = (texts: TemplateStringsArray, ...values: Value[]): Sql => new Sql(texts, values)

/** For text of our own, never for input. */
export const raw = (text: string): Sql => new Sql([text], [])

export const NOTHING = raw("")

export const join = (parts: readonly Value[], separator: string): Sql =>
  new Sql(
    parts.map((_, at) => (at === 0 ? "" : separator)),
    parts,
  )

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
