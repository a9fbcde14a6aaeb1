// What one thread may reach: from its settings, its grants and the sandbox's own paths.
import { homedir } from "node:os"
import { join, relative } from "node:path"
import type { ThreadSettings } from "../../protocol/settings.ts"
import { foldersAbove, isInside, realPathOf } from "../real-path.ts"
import { gitFolderOutside } from "./git-folder.ts"
import type { Sandbox, SandboxPath, SandboxPolicy } from "./sandbox.ts"

type Access = SandboxPath["access"]

/** What `request_permissions` has won. Its paths were real ones when they were shown. */
export interface Grant {
  network?: { enabled: boolean }
  fileSystem?: { read: string[]; write: string[] }
}

export const accessTo = (paths: readonly SandboxPath[], realPath: string): Access =>
  paths.findLast(({ path }) => isInside(path, realPath))?.access ?? "none"

/** Unlike a command, a patch can also be kept out of a `.git` that is nested, or that does not exist yet. */
export function mayPatch({ paths }: SandboxPolicy, realPath: string): boolean {
  const root = paths.findLast(({ path }) => isInside(path, realPath))
  return root?.access === "write" && !/(^|\/)\.git(\/|$)/i.test(relative(root.path, realPath))
}

export async function policyOf(
  own: Pick<Sandbox, "readable" | "writable" | "hidden">,
  settings: ThreadSettings,
  grants: readonly Grant[],
): Promise<SandboxPolicy> {
  const mayWrite = settings.sandbox === "workspace-write"
  const changeable = await resolved([settings.cwd, ...(own.writable ?? []), ...(settings.writable ?? [])], "write")
  const granted = async (access: "read" | "write"): Promise<SandboxPath[]> => {
    const paths = await resolved(
      grants.flatMap(({ fileSystem }) => fileSystem?.[access] ?? []),
      access,
    )
    return paths.filter(({ alias }) => alias === undefined)
  }
  const named = [
    ...changeable.map((each): SandboxPath => (mayWrite ? each : { ...each, access: "read" })),
    ...(await resolved([...(own.readable ?? []), ...(settings.readable ?? [])], "read")),
    ...(await granted("read")),
    ...(await granted("write")),
  ]
  const roots: SandboxPath[] = []
  for (const root of named) if (!(await hasLinkIn([...changeable, ...named], root))) roots.push(root)

  const hidden = await resolved(own.hidden ?? [], "none")
  const [home] = await resolved([homedir()], "none")
  if (home && !roots.some(({ path }) => path === home.path)) hidden.push(home)
  const gitFolders = await Promise.all(roots.map(({ path }) => gitFolderOutside(path)))
  roots.push(...gitFolders.flatMap((path): SandboxPath[] => (path ? [{ path, access: "read" }] : [])))
  return {
    paths: layered(roots, hidden),
    network: (mayWrite && settings.network === true) || grants.some(({ network }) => network?.enabled),
  }
}

/** Leaves out a path that cannot be resolved, such as a loop of links. */
export async function resolved(names: readonly string[], access: Access): Promise<SandboxPath[]> {
  const paths = await Promise.all(names.map((name) => realPathOf(name).catch(() => undefined)))
  return paths.flatMap((path, at) => (path ? [{ path, ...(path !== names[at] && { alias: names[at] }), access }] : []))
}

/** Whether a root is reached through a link in a writable folder. A command could have made it, and aimed it anywhere. */
async function hasLinkIn(roots: readonly SandboxPath[], { path, alias }: SandboxPath): Promise<boolean> {
  if (alias === undefined) return false
  for (const folder of foldersAbove(alias)) {
    const real = await realPathOf(folder)
    const isWritable = roots.some((root) => root.access === "write" && isInside(root.path, real))
    if (isWritable) return join(real, relative(folder, alias)) !== path
  }
  return false
}

/** Sorts the paths, and adds those that keep `.git` and the hidden ones safe. */
function layered(roots: readonly SandboxPath[], hidden: readonly SandboxPath[]): SandboxPath[] {
  const gits = roots.flatMap(({ path, access }): SandboxPath[] =>
    access === "write" ? [{ path: join(path, ".git"), access: "read" }] : [],
  )
  const paths: SandboxPath[] = []
  // The sort is stable, so of two entries for one path, the later counts.
  for (const entry of [...gits, ...roots, ...hidden].sort((a, b) => a.path.length - b.path.length)) {
    const before = accessTo(paths, entry.path)
    if (gits.includes(entry)) {
      if (before === "write") paths.push(entry)
    } else if (entry.access !== "none") paths.push(before === "write" ? { ...entry, access: "write" } : entry)
    else if (before !== "none") {
      // A folder that is a mount point cannot be renamed, which would uncover what is hidden in it.
      const above = foldersAbove(entry.path).filter((folder) => accessTo(paths, folder) === "write")
      const loose = above.filter((folder) => !paths.some(({ path }) => path === folder))
      paths.push(...loose.map((path): SandboxPath => ({ path, access: "write" })), { path: entry.path, access: "none" })
    }
  }
  return paths
}
