// A linked worktree or a submodule has a `.git` file, which names a git folder elsewhere. A command can write such a
// file, so the folder counts only if it names this work tree in return.
import { existsSync } from "node:fs"
import { basename, dirname, join, resolve } from "node:path"
import { readStart, realPathOf } from "../real-path.ts"

const MAX_BYTES = 64 * 1024

export const gitFolderNamedIn = (workTree: string): Promise<string | undefined> =>
  pathIn(workTree, ".git", /^gitdir: (.+)/)

/** The real path of the folder that git must read to work in this real folder, if that is not its own `.git`. */
export async function gitFolderOutside(workTree: string): Promise<string | undefined> {
  const gitFolder = await gitFolderNamedIn(workTree)
  if (gitFolder === undefined) return undefined
  if ((await pathIn(gitFolder, "config", /^\s*worktree = (.+)/m)) === workTree) return gitFolder
  const common = dirname(dirname(gitFolder))
  const isLinked =
    (await pathIn(gitFolder, "gitdir", /(.+)/)) === join(workTree, ".git") &&
    basename(dirname(gitFolder)) === "worktrees" &&
    ["HEAD", "objects"].every((name) => existsSync(join(common, name)))
  return isLinked ? common : undefined
}

async function pathIn(folder: string, file: string, pattern: RegExp): Promise<string | undefined> {
  const start = await readStart(join(folder, file), MAX_BYTES).catch(() => null)
  const named = start?.text.match(pattern)?.[1]
  return named === undefined ? undefined : realPathOf(resolve(folder, named)).catch(() => undefined)
}
