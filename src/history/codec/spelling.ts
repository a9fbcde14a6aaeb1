// The log and the protocol spell the same names, and measure the same times, in different ways.
import type { Duration } from "../../protocol/turn-item.ts"

type Camel<Name> = Name extends `${infer Head}_${infer Tail}` ? `${Head}${Capitalize<Camel<Tail>>}` : Name
type Snake<Name> = string extends Name
  ? string
  : Name extends `${infer First}${infer Rest}`
    ? `${First extends Lowercase<First> ? First : `_${Lowercase<First>}`}${Snake<Rest>}`
    : Name

export const camel = <Name extends string>(name: Name): Camel<Name> =>
  name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase()) as Camel<Name>

export const snake = <Name extends string>(name: Name): Snake<Name> =>
  name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`) as Snake<Name>

export const toMs = (duration: Duration | null | undefined): number | null =>
  duration ? duration.secs * 1000 + Math.floor(duration.nanos / 1e6) : null

export const durationOf = (ms: number): Duration => ({
  secs: Math.floor(ms / 1000),
  nanos: Math.floor((ms % 1000) * 1e6),
})

export const toDuration = (ms: number | null): Duration | null => (ms === null ? null : durationOf(ms))

export const mapValues = <A, B>(record: Readonly<Record<string, A>>, map: (value: A) => B): Record<string, B> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value)]))
