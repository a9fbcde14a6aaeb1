// Durable writes to JSONL files. Nothing that is in a file is ever overwritten or cut off.
import { closeSync, existsSync, fdatasyncSync, fstatSync, fsyncSync, mkdirSync, openSync, writeFileSync } from "node:fs"
import { open } from "node:fs/promises"
import { dirname, resolve } from "node:path"
import { openUnlessDatabase } from "../sqlite/open-databases.ts"
import { readAt } from "./bytes.ts"
import { renumberedFor } from "./chain.ts"
import { LINE_FEED } from "./lines.ts"

interface AppendOptions {
  /** False leaves the bytes with the operating system: they outlive the process, but not a power cut. */
  fsync?: boolean
}

/** Adds whole lines, making the file and its folders if need be. After a torn last line they start on a new one. */
export function appendLines(file: string, lines: Buffer, options?: AppendOptions): void {
  appending(file, options, (fd, size) => appendOnCleanLine(fd, size, lines))
}

/**
 * Makes sure that `lines`, which were meant to follow the file's first `offset` bytes, are there exactly once,
 * however much of them a crash let through.
 */
export function finishAppend(file: string, offset: number, lines: Buffer, options?: AppendOptions): void {
  appending(file, options, (fd, size) => {
    const start = offset <= size && endsMidLine(fd, offset) ? offset + 1 : offset
    const present = readAt(fd, start, lines.length)
    let same = 0
    while (same < present.length && present[same] === lines[same]) same += 1
    if (same === lines.length) return
    if (start + same === size && same > 0) return writeFileSync(fd, lines.subarray(same))
    // Something else lies there: keep it, and add the lines that did not arrive whole.
    const missing = lines.subarray(lines.subarray(0, same).lastIndexOf(LINE_FEED) + 1)
    appendOnCleanLine(fd, size, size > start ? renumberedFor(file, missing) : missing)
  })
}

/** Makes a file's creation, removal or renaming in this folder durable. Windows cannot open a folder to do so. */
export function syncFolder(folder: string): void {
  if (process.platform === "win32") return
  const fd = openSync(folder, "r")
  try {
    fsyncSync(fd)
  } finally {
    closeSync(fd)
  }
}

/** Like `syncFolder`, off the main thread. */
export const flushFolder = async (folder: string): Promise<void> =>
  process.platform === "win32" ? undefined : flush(folder, "r", "sync")

/** Makes the file's content durable, off the main thread. */
export const flushFile = (file: string): Promise<void> => flush(file, "r+", "datasync")

/** Whoever has moved or removed it meanwhile answers for it. */
async function flush(path: string, flags: string, how: "sync" | "datasync"): Promise<void> {
  const handle = await open(path, flags).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "ENOENT") throw error
  })
  try {
    await handle?.[how]()
  } finally {
    await handle?.close()
  }
}

export function foldersOutwards(innermost: string, outermost: string): string[] {
  const isLast = innermost === outermost || innermost === dirname(innermost)
  return isLast ? [innermost] : [innermost, ...foldersOutwards(dirname(innermost), outermost)]
}

function appending(
  file: string,
  { fsync = true }: AppendOptions = {},
  write: (fd: number, size: number) => void,
): void {
  const folder = dirname(resolve(file))
  const firstMade = existsSync(file) ? undefined : mkdirSync(folder, { recursive: true, mode: 0o700 })
  const fd = openUnlessDatabase(file, "a+")
  try {
    const { size } = fstatSync(fd)
    write(fd, size)
    if (fsync) fdatasyncSync(fd)
    if (fsync && size === 0) foldersOutwards(folder, firstMade ? dirname(firstMade) : folder).forEach(syncFolder)
  } finally {
    closeSync(fd)
  }
}

function appendOnCleanLine(fd: number, size: number, lines: Buffer): void {
  writeFileSync(fd, endsMidLine(fd, size) ? Buffer.concat([Buffer.of(LINE_FEED), lines]) : lines)
}

const endsMidLine = (fd: number, offset: number): boolean => offset > 0 && readAt(fd, offset - 1, 1)[0] !== LINE_FEED
