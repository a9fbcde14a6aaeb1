// Which store a command means.
import { existsSync } from "node:fs"
import { homedir } from "node:os"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import type { Store, ThreadStore } from "../store/contract.ts"

export interface StoreOptions {
  home?: string
  db?: string
}

/** A shell leaves the tilde of `--home=~/.codex` as it is. */
export const pathOf = (path: string): string => resolve(path.replace(/^~(?=$|[\\/])/, homedir))

export const homeOf = ({ home }: StoreOptions): string =>
  pathOf(home ?? (process.env.THREADLOOM_HOME || join(homedir(), ".threadloom")))

export const placeOf = (options: StoreOptions): string =>
  options.db === undefined ? homeOf(options) : pathOf(options.db)

export async function chosenStore(options: StoreOptions, { readOnly }: { readOnly: boolean }): Promise<Store> {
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
