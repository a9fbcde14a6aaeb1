// The rollouts that a path on the command line stands for.
import { closeSync, existsSync, openSync, readSync, statSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import { messageOf } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import { readChain } from "../store/rollout-file/chain.ts"
import { HomeFiles } from "../store/rollout-file/home-files.ts"
import { ARCHIVED_SESSIONS, SESSIONS } from "../store/rollout-file/layout.ts"
import type { Segment } from "../store/rollout-file/records.ts"
import { readThreadNames, threadNamesPath } from "../store/rollout-file/thread-names.ts"
import { RETAINED } from "../store/rollout/home.ts"
import { isOpenDatabaseFile } from "../store/sqlite/open-databases.ts"
import { warn } from "./terminal.ts"

const ROOTS = [SESSIONS, ARCHIVED_SESSIONS]
const MAX_FOLDER_DEPTH = 8

/** A thread's current file, with what the home around it knows. */
export interface Source {
  file: string
  archived: boolean
  /** The file, after those that it continues. */
  chain(): Segment[]
  nameOf(threadId: ThreadId): string | null
}

export function isSqliteFile(path: string): boolean {
  if (isOpenDatabaseFile(path)) return true
  const magic = Buffer.from("SQLite format 3\0")
  const start = Buffer.alloc(magic.length)
  let file: number | undefined
  try {
    if (statSync(path).isFile()) readSync((file = openSync(path, "r")), start)
  } catch {
    // It is then tried as a rollout, which tells what is wrong with it.
  } finally {
    if (file !== undefined) closeSync(file)
  }
  return start.equals(magic)
}

export function sourceAt(file: string): Source {
  if (!statSync(file).isFile()) throw new Error(`${file} is not a file`)
  return sourceMaker(homeAround(file), new HomeFiles(dirname(file), [""], 0))(file)
}

export function sourcesAt(path: string): Source[] {
  if (!existsSync(path)) throw new Error(`${path} does not exist`)
  if (!statSync(path).isDirectory()) return [sourceAt(path)]
  const isHome = ROOTS.some((root) => existsSync(join(path, root)))
  const files = isHome ? new HomeFiles(path) : new HomeFiles(path, [""], MAX_FOLDER_DEPTH)
  files.refresh()
  for (const folder of files.barred()) warn(`${folder}: passed over, as this folder cannot be read`)
  const paths = [...files.currentFiles().map((file) => file.path), ...files.strays().sort()]
  return paths.map(sourceMaker(isHome ? path : homeAround(path), files))
}

function sourceMaker(home: string | undefined, nearby: HomeFiles): (file: string) => Source {
  const places = home === undefined ? [nearby] : [new HomeFiles(home, [RETAINED]), new HomeFiles(home), nearby]
  const names = home === undefined ? undefined : namesIn(home, warn)
  function locate(rolloutId: string): string | undefined {
    for (const place of places) {
      place.refresh()
      const found = place.rollout(rolloutId)
      if (found) return found.path
    }
    return undefined
  }
  return (file) => ({
    file,
    archived: basename(dirname(file)) === ARCHIVED_SESSIONS,
    chain: () => readChain(file, locate),
    nameOf: (threadId) => names?.get(threadId) ?? null,
  })
}

export function namesIn(home: string, report: (problem: string) => void): Map<ThreadId, string | null> | undefined {
  try {
    return readThreadNames(home)
  } catch (error) {
    report(`${threadNamesPath(home)}: the threads' names cannot be read: ${messageOf(error)}`)
    return undefined
  }
}

export function homeAround(path: string): string | undefined {
  const parent = dirname(path)
  if (parent === path) return undefined
  return ROOTS.includes(basename(path)) ? parent : homeAround(parent)
}
