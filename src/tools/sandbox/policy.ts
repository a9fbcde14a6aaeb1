// What one thread may reach: from its settings, its grants and the sandbox's own paths.
import { homedir } from "node:os"
import { basename, dirname, join, relative } from "node:path"
import type { ThreadSettings } from "../../protocol/settings.ts"
import { foldersAbove, isInside, realPathOf } from "../real-path.ts"
import { gitFolderNamedIn, gitFolderOutside } from "./git-folder.ts"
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
  const isDoubtful = await Promise.all(named.map((root) => hasLinkIn([...changeable, ...named], root)))
  const sure = outermostFirst(named.filter((_, at) => !isDoubtful[at]))
  const roots = named.filter(({ path }, at) => !isDoubtful[at] || accessTo(sure, path) === "write")

  const hidden = await resolved(own.hidden ?? [], "none")
  const [home] = await resolved([homedir()], "none")
  if (!roots.some(({ path }) => path === home!.path)) hidden.push(home!)
  const gits = await Promise.all(roots.filter(({ access }) => access === "write").map(({ path }) => gitPathsOf(path)))
  const outside = await Promise.all(roots.map(({ path }) => gitFolderOutside(path)))
  roots.push(...outside.flatMap((path): SandboxPath[] => (path ? [{ path, access: "read" }] : [])))
  return {
    paths: layered(roots, gits.flat(), hidden),
    network: (mayWrite && settings.network === true) || grants.some(({ network }) => network?.enabled),
  }
}

export const resolved = (names: readonly string[], access: Access): Promise<SandboxPath[]> =>
  Promise.all(
    names.map(async (name) => {
      const path = await nearestRealPath(name)
      return { path, ...(path !== name && { alias: name }), access }
    }),
  )

/** A path that cannot be resolved stays in the policy: a command could make a hidden one so, by changing a folder's mode. */
const nearestRealPath = (name: string): Promise<string> =>
  realPathOf(name).catch(async () => join(await nearestRealPath(dirname(name)), basename(name)))

/** The sort is stable, so of two entries for one path, the later still counts. */
export const outermostFirst = (paths: readonly SandboxPath[]): SandboxPath[] =>
  paths.toSorted((a, b) => a.path.length - b.path.length)

/** A folder's `.git`, and where that leads if it is a link or a file. */
async function gitPathsOf(folder: string): Promise<SandboxPath[]> {
  const git = join(folder, ".git")
  const paths = new Set([git, await nearestRealPath(git), (await gitFolderNamedIn(folder)) ?? git])
  return [...paths].map((path) => ({ path, access: "read" }))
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

/** A root only ever adds access. `gits` and `hidden` only ever take it away. */
function layered(
  roots: readonly SandboxPath[],
  gits: readonly SandboxPath[],
  hidden: readonly SandboxPath[],
): SandboxPath[] {
  const paths: SandboxPath[] = []
  for (const entry of outermostFirst([...gits, ...roots, ...hidden])) {
    const isWritable = accessTo(paths, entry.path) === "write"
    if (roots.includes(entry)) paths.push(isWritable ? { ...entry, access: "write" } : entry)
    else if (isWritable || entry.access === "none") {
      // A folder that is a mount point cannot be renamed, which would uncover what lies in it.
      const above = foldersAbove(entry.path).filter((folder) => accessTo(paths, folder) === "write")
      const loose = above.filter((folder) => !paths.some(({ path }) => path === folder))
      paths.push(...loose.map((path): SandboxPath => ({ path, access: "write" })), {
        path: entry.path,
        access: entry.access,
      })
    }
  }
  return paths
}
