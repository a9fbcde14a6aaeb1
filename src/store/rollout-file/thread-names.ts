// session_index.jsonl: one line for each time that a thread was named. The last one counts.
import { closeSync, existsSync, fdatasyncSync, writeSync } from "node:fs"
import { join } from "node:path"
import { isUuid, parseThreadId, type ThreadId } from "../../protocol/ids.ts"
import { systemClock } from "../../time/clock.ts"
import { openUnlessDatabase } from "../sqlite/open-databases.ts"
import { appendLines } from "./append.ts"
import { readAt } from "./bytes.ts"
import { encodeLines, parseObject } from "./json-line.ts"
import { readLines } from "./lines.ts"

const TORN_ENTRY = /^\{"id":"([\da-f-]{36})"/i

export const threadNamesPath = (home: string): string => join(home, "session_index.jsonl")

/** Null stands for a name that was removed. */
export function readThreadNames(home: string): Map<ThreadId, string | null> {
  const names = new Map<ThreadId, string | null>()
  const file = threadNamesPath(home)
  for (const line of existsSync(file) ? readLines(file) : []) {
    const entry = parseObject(line.bytes)
    if (typeof entry === "string" || !isUuid(entry.id) || typeof entry.thread_name !== "string") continue
    names.set(parseThreadId(entry.id), entry.thread_name.trim() === "" ? null : entry.thread_name)
  }
  return names
}

export function appendThreadName(home: string, id: ThreadId, name: string | null, clock = systemClock): void {
  const entry = { id, thread_name: name ?? "", updated_at: new Date(clock.now()).toISOString() }
  appendLines(threadNamesPath(home), encodeLines([entry]))
}

/** Overwrites every name that the threads have had. Writing the file anew would lose what Codex appends meanwhile. */
export function eraseThreadNames(home: string, ids: readonly ThreadId[]): void {
  const file = threadNamesPath(home)
  if (!existsSync(file)) return
  const wanted = new Set<string>(ids)
  const fd = openUnlessDatabase(file, "r+")
  try {
    for (const { bytes, start, end } of readLines(file)) {
      const entry = parseObject(bytes)
      const id = typeof entry === "string" ? TORN_ENTRY.exec(bytes.toString("latin1", 0, 50))?.[1] : entry.id
      if (typeof id !== "string" || !wanted.has(id.toLowerCase())) continue
      // Codex replaces the file when it deletes a thread, and the lines that are read may be the new one's.
      const at = readAt(fd, start, end - start).indexOf(bytes)
      if (at < 0) continue
      const nameless = JSON.stringify({
        id,
        thread_name: "",
        updated_at: typeof entry === "string" ? "" : entry.updated_at,
      })
      const blank = Buffer.alloc(bytes.length, " ")
      if (Buffer.byteLength(nameless) <= blank.length) blank.write(nameless)
      writeSync(fd, blank, 0, blank.length, start + at)
    }
    fdatasyncSync(fd)
  } finally {
    closeSync(fd)
  }
}
