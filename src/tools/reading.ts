// How a tool has read its input: the value that its schema made of it. An approval holds for one reading.
import { inspect } from "node:util"
import { digestOf } from "./digest.ts"

export interface Reading {
  /** Differs for each definition of a tool, and so in each process. */
  reader: string
  digest: string
}

/** A schema may give any value, such as a `Date` or a `Map`, so JSON would not tell two of them apart. */
export const describe = (value: unknown): string =>
  inspect(value, {
    depth: Infinity,
    sorted: true,
    compact: true,
    breakLength: Infinity,
    maxArrayLength: Infinity,
    maxStringLength: Infinity,
  })

export const readingOf = (reader: string, value: unknown): Reading => ({ reader, digest: digestOf(describe(value)) })

/** One reader always agrees with itself. Else a schema that fills in the time or an id could never be approved. */
export const isSameReading = (a: Reading, b: Reading): boolean => a.reader === b.reader || a.digest === b.digest
