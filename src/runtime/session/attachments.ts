// Local files in a message. The caller's process reads them. The thread then decides whether they may be attached, since
// only it knows its folder, and whether the message repeats a key and so needs no files.
import { readFileSync, realpathSync, statSync } from "node:fs"
import { extname, resolve } from "node:path"
import { InvalidInput, messageOf } from "../../protocol/errors.ts"
import type { FileCheck, Submission } from "../../protocol/op.ts"
import type { UserInput } from "../../protocol/thread-item.ts"
import { refuseDatabaseInUse } from "../../store/sqlite/open-databases.ts"
import { isInside } from "../../tools/real-path.ts"
import { MAX_MEDIA } from "../shapes.ts"

const MEDIA_TYPES: Partial<Record<string, string>> = {
  ".png": "image/png",
  ".jpg": "image/jpeg",
  ".jpeg": "image/jpeg",
  ".gif": "image/gif",
  ".webp": "image/webp",
  ".wav": "audio/wav",
  ".mp3": "audio/mpeg",
}

const OUTSIDE = "it is outside the thread's folder and the runtime's attachmentRoots"

/** A path that does not exist stays as it is. */
function realPathOf(path: string): string {
  try {
    return realpathSync.native(path)
  } catch {
    return resolve(path)
  }
}

const holds = (folder: string, realPath: string): boolean => isInside(realPathOf(folder), realPath)

/** A file under one of `roots` may be attached whatever the thread's folder is. */
export function readAttachments(
  input: UserInput[],
  roots: readonly string[],
): Pick<Submission, "files" | "fileChecks"> {
  const files: [string, string][] = []
  const fileChecks: FileCheck[] = []
  let room = MAX_MEDIA
  for (const part of input) {
    if (part.type !== "localImage" && part.type !== "localAudio") continue
    const { path } = part
    const realPath = realPathOf(path)
    const check: FileCheck = roots.some((root) => holds(root, realPath)) ? { path } : { path, mustBeInCwd: realPath }
    fileChecks.push(check)
    try {
      const mediaType = MEDIA_TYPES[extname(path).toLowerCase()]
      if (!mediaType) throw new Error(`its name ends in none of ${Object.keys(MEDIA_TYPES).join(" ")}`)
      const stats = statSync(realPath)
      if (!stats.isFile()) throw new Error("it is not a file")
      refuseDatabaseInUse(realPath)
      if ((room -= stats.size) < 0) throw new Error(`the files of one message may hold ${MAX_MEDIA} bytes in all`)
      files.push([path, `data:${mediaType};base64,${readFileSync(realPath, "base64")}`])
    } catch (cause) {
      check.problem = messageOf(cause)
    }
  }
  return fileChecks.length > 0 ? { files: Object.fromEntries(files), fileChecks } : {}
}

/** `cwd` is undefined if only the log names it. Of a file outside, the error says nothing else, not even whether it exists. */
export function checkAttachments({ fileChecks = [] }: Submission, cwd: string | undefined): void {
  for (const { path, mustBeInCwd, problem } of fileChecks) {
    const cause = mustBeInCwd !== undefined && !(cwd && holds(cwd, mustBeInCwd)) ? OUTSIDE : problem
    if (cause) throw new InvalidInput({ field: "input", problem: `cannot attach ${path}: ${cause}` })
  }
}
