// Which store a command means.
import { existsSync } from "node:fs"
import { homedir } from "node:os"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import type { Store, ThreadStore } from "../store/contract.ts"
import { describePlace, parsePlace, type Place } from "../store/postgres/place.ts"
import { isConnectionString } from "../store/rules/connection-string.ts"

export interface StoreOptions {
  home?: string
  db?: string
}

/** A shell leaves the tilde of `--home=~/.codex` as it is. */
export function pathOf(path: string): string {
  if (isConnectionString(path)) throw new Error("expected a path; only --db takes the URL of a database")
  return resolve(path.replace(/^~(?=$|[\\/])/, homedir))
}

export const homeOf = ({ home }: StoreOptions): string =>
  pathOf(home ?? (process.env.THREADLOOM_HOME || join(homedir(), ".threadloom")))

export const postgresPlaceOf = ({ db }: StoreOptions): Place | undefined =>
  db !== undefined && isConnectionString(db) ? parsePlace(db) : undefined

/** A path, or a URL without its password. */
export function placeOf(options: StoreOptions): string {
  const postgres = postgresPlaceOf(options)
  if (postgres) return describePlace(postgres)
  return options.db === undefined ? homeOf(options) : pathOf(options.db)
}

export async function chosenStore(options: StoreOptions, { readOnly }: { readOnly: boolean }): Promise<Store> {
  const postgres = postgresPlaceOf(options)
  if (postgres) return (await import("../store/postgres-store.ts")).postgresStore(postgres.url, { readOnly })
  const place = placeOf(options)
  if (readOnly && !existsSync(place)) {
    const hint = (options.db ?? options.home) === undefined ? ". To read Codex's threads, add --home ~/.codex" : ""
    throw new Error(`${place} does not exist${hint}`)
  }
  return options.db === undefined
    ? (await import("../store/rollout-store.ts")).rolloutStore(place, { readOnly })
    : (await import("../store/sqlite-store.ts")).sqliteStore(place, { readOnly })
}

export function usingStore<A>(store: Store, use: (opened: ThreadStore) => Promise<A>): Promise<A> {
  const used = Effect.flatMap(store.open, (opened) => Effect.promise(() => use(opened)))
  return Effect.runPromise(Effect.scoped(used))
}
