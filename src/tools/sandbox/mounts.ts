// Bubblewrap's arguments for the files that a command sees.
import type { FileHandle } from "node:fs/promises"
import { isInside, pin, statsOf } from "../real-path.ts"
import { accessTo, outermostFirst } from "./policy.ts"
import type { SandboxPath } from "./sandbox.ts"

const outermost = (paths: readonly string[]): string[] =>
  [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isInside(other, path)))

/** These come before the mounts, which cover any link that they have too. */
export function linksTo(paths: readonly SandboxPath[]): string[] {
  const targets = new Map(paths.flatMap(({ alias, path }) => (alias === undefined ? [] : [[alias, path] as const])))
  return outermost([...targets.keys()]).flatMap((alias) => ["--symlink", targets.get(alias)!, alias])
}

/**
 * Only what exists is mounted, since bubblewrap would leave a placeholder for the rest. A path of the policy is mounted
 * by descriptor, since a command that still runs could swap it for a link. `root` is for a policy that has `/` itself.
 */
export async function mountsOf(
  system: readonly SandboxPath[],
  policy: readonly SandboxPath[],
  firstDescriptor: number,
): Promise<{ root: string[]; mounts: string[]; files: FileHandle[] }> {
  const shared = outermost(system.map(({ path }) => path)).map((path): SandboxPath => ({ path, access: "read" }))
  const all = outermostFirst([...shared, ...policy])
  const [root, mounts, covers, files]: [string[], string[], string[], FileHandle[]] = [[], [], [], []]
  try {
    for (const [at, entry] of all.entries()) {
      const { path, access } = entry
      if (!policy.includes(entry)) {
        mounts.push("--ro-bind-try", path, path)
        continue
      }
      if (access === "none" && accessTo(all.slice(0, at), path) === "none") continue
      const stats = await statsOf(path).catch(unlessBelowFile)
      if (!stats || stats.isSymbolicLink()) continue
      if (access !== "none") {
        const mount = [access === "write" ? "--bind-fd" : "--ro-bind-fd", String(firstDescriptor + files.length), path]
        files.push(await pin(path))
        ;(path === "/" ? root : mounts).push(...mount)
      } else if (stats.isDirectory()) {
        mounts.push("--tmpfs", path)
        covers.push("--remount-ro", path)
      } else mounts.push("--ro-bind", "/dev/null", path)
    }
  } catch (error) {
    await Promise.all(files.map((file) => file.close()))
    throw error
  }
  return { root, mounts: [...mounts, ...covers], files }
}

/** Any other failure refuses the command, since what cannot be seen now could not be covered. */
function unlessBelowFile(error: NodeJS.ErrnoException): null {
  if (error.code !== "ENOTDIR") throw error
  return null
}
