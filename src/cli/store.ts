// Which store a command means.
import { existsSync } from "node:fs"
import { homedir } from "node:os"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import type { Store, ThreadStore } from "../store/contract.ts"
import { describeLocation, parseLocation, type PostgresLocation } from "../store/postgres/location.ts"
import { isConnectionString } from "../store/rules/connection-string.ts"
import { UsageError } from "./terminal.ts"

export interface StoreOptions {
  home?: string
  db?: string
}

/** A shell leaves the tilde of `--home=~/.codex` as it is. */
export function pathOf(path: string): string {
  refuseEmpty("a path", path)
  if (isConnectionString(path)) throw new Error("expected a path; only --db takes the URL of a database")
  return resolve(path.replace(/^~(?=$|[\\/])/, homedir))
}

/** An empty value mostly comes from a shell variable that was never set, so it is refused. */
function refuseEmpty(name: string, value: string | undefined): void {
  if (value?.trim() === "") throw new UsageError(`${name} must not be empty`)
}

export function checkStoreOptions({ home, db }: StoreOptions): void {
  refuseEmpty("--home", home)
  refuseEmpty("--db", db)
}

export function homeOf(options: StoreOptions): string {
  checkStoreOptions(options)
  if (options.home === undefined) refuseEmpty("THREADLOOM_HOME", process.env.THREADLOOM_HOME)
  return pathOf(options.home ?? process.env.THREADLOOM_HOME ?? join(homedir(), ".threadloom"))
}

export function postgresLocationOf(options: StoreOptions): PostgresLocation | undefined {
  checkStoreOptions(options)
  return options.db !== undefined && isConnectionString(options.db) ? parseLocation(options.db) : undefined
}

/** A path, or a URL without its password. */
export function locationOf(options: StoreOptions): string {
  const postgres = postgresLocationOf(options)
  if (postgres) return describeLocation(postgres)
  return options.db === undefined ? homeOf(options) : pathOf(options.db)
}

export async function chosenStore(options: StoreOptions, { readOnly }: { readOnly: boolean }): Promise<Store> {
  const postgres = postgresLocationOf(options)
  if (postgres) return (await import("../store/postgres-store.ts")).postgresStore(postgres.url, { readOnly })
  const location = locationOf(options)
  if (readOnly && !existsSync(location)) {
    const hint = (options.db ?? options.home) === undefined ? ". To read Codex's threads, add --home ~/.codex" : ""
    throw new Error(`${location} does not exist${hint}`)
  }
  return options.db === undefined
    ? (await import("../store/rollout-store.ts")).rolloutStore(location, { readOnly })
    : (await import("../store/sqlite-store.ts")).sqliteStore(location, { readOnly })
}

export function usingStore<A>(store: Store, use: (opened: ThreadStore) => Promise<A>): Promise<A> {
  const used = Effect.flatMap(store.open, (opened) => Effect.promise(() => use(opened)))
  return Effect.runPromise(Effect.scoped(used))
}
