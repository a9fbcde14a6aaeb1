// session_index.jsonl: one line for each time that a thread was named. The last one counts.
import { existsSync } from "node:fs"
import { join } from "node:path"
import { isUuid, parseThreadId, type ThreadId } from "../../protocol/ids.ts"
import { appendLines } from "./append.ts"
import { encodeLines, parseObject } from "./json-line.ts"
import { readLines } from "./lines.ts"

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

export function appendThreadName(home: string, id: ThreadId, name: string | null): void {
  const entry = { id, thread_name: name ?? "", updated_at: new Date().toISOString() }
  appendLines(threadNamesPath(home), encodeLines([entry]))
}
