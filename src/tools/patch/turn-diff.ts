// The turn's diff, in git's format: each patched file, from before the turn's first patch of it to after the last.
import { createHash } from "node:crypto"
import { relative } from "node:path"
import type { Json } from "../../protocol/json.ts"
import type { ToolInvocation, ToolResult } from "../handler.ts"
import { isText, type FileState, type PlannedFile } from "./plan.ts"
import { unifiedDiff } from "./unified-diff.ts"

/** `text` is null for a file whose lines are not shown, and `mode` for one that is not there. */
type Version = { text: string | null; hash: string; mode: string | null }

/** The journal keeps the files that a turn has patched. Those past this much are shown as binary files are. */
const MAX_KEPT_BYTES = 8 * 1024 * 1024

const ABSENT: Version = { text: "", hash: "0".repeat(40), mode: null }

export function turnDiff(
  files: readonly PlannedFile[],
  invocation: ToolInvocation,
): Pick<ToolResult, "diff" | "remember"> {
  const remember: Record<string, Json> = {}
  const diffs = { ...(invocation.recall("diffs") as Record<string, string> | undefined) }
  let keptBytes = (invocation.recall("keptBytes") as number | undefined) ?? 0
  function firstVersion({ before, after }: PlannedFile): Version {
    const bytes = Math.max(before?.bytes.length ?? 0, after?.bytes.length ?? 0)
    if (keptBytes + bytes > MAX_KEPT_BYTES) return { ...versionOf(before), text: null }
    keptBytes += bytes
    return versionOf(before)
  }
  for (const file of files) {
    const { path, realPath, after } = file
    const key = `original ${realPath}`
    const original = (invocation.recall(key) as Version | undefined) ?? (remember[key] = firstVersion(file))
    diffs[realPath] = fileDiff(relative(invocation.context.cwd, path), original, versionOf(after))
  }
  const inOrder = Object.keys(diffs).sort()
  return { diff: inOrder.map((path) => diffs[path]).join(""), remember: { ...remember, diffs, keptBytes } }
}

function versionOf(state: FileState | null): Version {
  if (!state) return ABSENT
  const { bytes, stats } = state
  return {
    text: isText(bytes) ? bytes.toString() : null,
    hash: createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex"),
    mode: stats && stats.mode & 0o100 ? "100755" : "100644",
  }
}

function fileDiff(name: string, before: Version, after: Version): string {
  if (before.hash === after.hash) return ""
  const [a, b] = [`a/${name}`, `b/${name}`].map((path) => (/["\\\t]/.test(path) ? JSON.stringify(path) : path))
  const [from, to] = [before.mode ? a : "/dev/null", after.mode ? b : "/dev/null"]
  const header =
    `diff --git ${a} ${b}\n` +
    (before.mode ? "" : `new file mode ${after.mode}\n`) +
    (after.mode ? "" : `deleted file mode ${before.mode}\n`) +
    `index ${before.hash}..${after.hash}\n`
  if (before.text === null || after.text === null) return `${header}Binary files ${from} and ${to} differ\n`
  const hunks = unifiedDiff(before.text, after.text, 3)
  return hunks === "" ? header : `${header}--- ${from}\n+++ ${to}\n${hunks}`
}
