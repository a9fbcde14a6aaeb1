// Works out what a patch would do, and writes nothing.
import { isUtf8 } from "node:buffer"
import type { Stats } from "node:fs"
import { dirname, join, relative, resolve, sep } from "node:path"
import { messageOf } from "../../protocol/errors.ts"
import type { FileChange } from "../../protocol/turn-item.ts"
import { readingFile, realPathOf, statsOf } from "../real-path.ts"
import { applyHunks } from "./apply-hunks.ts"
import type { FileEdit } from "./parse.ts"
import { unifiedDiff } from "./unified-diff.ts"

const MAX_FILE_BYTES = 8 * 1024 * 1024
const MAX_FILE_LINES = 500_000
const MAX_TOTAL_BYTES = 64 * 1024 * 1024
/** The limit of the diffs and contents that an item shows. */
const MAX_SHOWN_CHARS = 10_000_000

export interface FileState {
  bytes: Buffer
  /** Those of the file that it came from. Null for a new file. */
  stats: Stats | null
}

export interface PlannedFile {
  /** As people are shown it: the real path, but with the thread's directory spelled as the thread has it. */
  path: string
  /** With every symbolic link resolved. */
  realPath: string
  before: FileState | null
  after: FileState | null
  movedTo?: PlannedFile
  /** Whether the patch removes or replaces the file as a whole, at any point. */
  isDiscarded?: boolean
  /** The folders above it that do not exist, the outermost first. */
  missingFolders: string[]
}

/** One entry for each file, however often and under whatever names the patch edits it. `check` may refuse one. */
export async function planPatch(
  edits: readonly FileEdit[],
  cwd: string,
  check?: (realPath: string) => void,
): Promise<PlannedFile[]> {
  const files = new Map<string, PlannedFile>()
  const realCwd = await realPathOf(cwd)
  let totalBytes = 0
  async function open(name: string): Promise<PlannedFile> {
    const realPath = await realPathOf(resolve(cwd, name))
    if (!files.has(realPath)) {
      check?.(realPath)
      const before = await stateOf(realPath)
      if (before && lineCountOf(before.bytes) > MAX_FILE_LINES)
        throw new Error(`it has more than ${MAX_FILE_LINES} lines`)
      totalBytes += before?.bytes.length ?? 0
      if (totalBytes > MAX_TOTAL_BYTES) throw new Error(`the patch's files hold more than ${MAX_TOTAL_BYTES} bytes`)
      const path = realPath.startsWith(realCwd + sep) ? join(cwd, relative(realCwd, realPath)) : realPath
      const missingFolders = before ? [] : await missingFoldersOf(realPath)
      files.set(realPath, { path, realPath, before, after: before, missingFolders })
    }
    return files.get(realPath)!
  }

  async function plan(edit: FileEdit): Promise<void> {
    const file = await open(edit.path)
    if (edit.type === "add") {
      if (file.before) file.isDiscarded = true
      file.after = { bytes: Buffer.from(edit.content), stats: file.before?.stats ?? null }
      return
    }
    if (!file.after) throw new Error("there is no such file")
    if (edit.type === "update" && edit.hunks.length > 0) {
      if (!isText(file.after.bytes)) throw new Error("it is not UTF-8 text")
      file.after = { ...file.after, bytes: Buffer.from(applyHunks(file.after.bytes.toString(), edit.hunks)) }
    }
    if (edit.type === "update") {
      const target = edit.moveTo === null ? file : await open(edit.moveTo)
      if (target === file) return
      if (target.after) throw new Error(`${edit.moveTo} exists already`)
      target.after = file.after
      file.movedTo = target
    }
    const entry = await statsOf(resolve(cwd, edit.path))
    if (entry?.isSymbolicLink()) throw new Error("it is a symbolic link, which a patch cannot remove")
    file.after = null
    file.isDiscarded = true
  }

  for (const edit of edits) {
    await plan(edit).catch((cause: unknown) => {
      throw new Error(`cannot ${edit.type} ${edit.path}: ${messageOf(cause)}`, { cause })
    })
  }
  return [...files.values()].filter(({ before, after }) => before ?? after)
}

function lineCountOf(bytes: Buffer): number {
  let count = 0
  for (let at = 0; at < bytes.length; at += 1) {
    if (bytes[at] === 0x0a || (bytes[at] === 0x0d && bytes[at + 1] !== 0x0a)) count += 1
  }
  return count
}

export const isText = (bytes: Buffer): boolean => isUtf8(bytes) && !bytes.includes(0)

/** The plan as an item shows it. An "add" that would overwrite a file is shown as the update that it is. */
export function changesOf(files: readonly PlannedFile[]): Record<string, FileChange> {
  const text = ({ bytes }: FileState): string => (isText(bytes) ? bytes.toString() : "")
  const update = (before: FileState, after: FileState, move_path: string | null): FileChange => ({
    type: "update",
    unified_diff: unifiedDiff(text(before), text(after), 1),
    move_path,
  })
  const changes = new Map<string, FileChange>()
  const moveTargets = new Set(files.map(moveTargetOf))
  let shownChars = 0
  function show(path: string, change: FileChange): void {
    shownChars += (change.type === "update" ? change.unified_diff : change.content).length
    if (shownChars > MAX_SHOWN_CHARS) throw new Error(`the patch changes more than ${MAX_SHOWN_CHARS} characters`)
    changes.set(path, change)
  }
  for (const file of files.filter((one) => !moveTargets.has(one))) {
    const { path, before, after } = file
    const moveTarget = moveTargetOf(file)
    if (!before) show(path, { type: "add", content: text(after!) })
    else if (after) show(path, update(before, after, null))
    else if (moveTarget) show(path, update(before, moveTarget.after!, moveTarget.path))
    else show(path, { type: "delete", content: text(before) })
  }
  return Object.fromEntries(changes)
}

/** The new file that this one has become, if the patch as a whole moves it. */
const moveTargetOf = ({ before, after, movedTo }: PlannedFile): PlannedFile | undefined =>
  before && !after && movedTo?.after && !movedTo.before ? movedTo : undefined

async function missingFoldersOf(path: string): Promise<string[]> {
  const folder = dirname(path)
  return (await statsOf(folder)) ? [] : [...(await missingFoldersOf(folder)), folder]
}

export const stateOf = (realPath: string): Promise<FileState | null> =>
  readingFile(realPath, async (file, stats) => {
    if (stats.size > MAX_FILE_BYTES) throw new Error(`it holds more than ${MAX_FILE_BYTES} bytes`)
    return { bytes: await file.readFile(), stats }
  })
