// One file that cannot be read must not fail what goes through many.
import { RolloutCorrupt } from "../../protocol/errors.ts"
import { DATABASE_IN_USE } from "../sqlite/open-databases.ts"

const FAULTS_OF_ONE_FILE = new Set([
  "ENOENT",
  "EACCES",
  "EPERM",
  "EISDIR",
  "ELOOP",
  "EIO",
  "ERR_LINE_EXCEEDS_HEAP",
  "ERR_WORKER_OUT_OF_MEMORY",
  DATABASE_IN_USE,
])

/** Whether the fault lies with one file. This process running out of memory or descriptors says nothing about it. */
export const isUnreadable = (error: unknown): boolean =>
  error instanceof RolloutCorrupt || FAULTS_OF_ONE_FILE.has((error as NodeJS.ErrnoException).code ?? "")

export function unlessUnreadable<A>(read: () => A): A | undefined {
  try {
    return read()
  } catch (error) {
    if (isUnreadable(error)) return undefined
    throw error
  }
}
