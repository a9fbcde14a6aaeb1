// Runs each command in namespaces of its own, in which only an allow-list of paths is mounted.
import { existsSync } from "node:fs"
import type { FileHandle } from "node:fs/promises"
import { delimiter, isAbsolute, join, resolve } from "node:path"
import * as z from "zod"
import { parse } from "../../protocol/parse.ts"
import { runCommand } from "../exec/run-command.ts"
import { isInside, pin, statsOf } from "../real-path.ts"
import { accessTo } from "./policy.ts"
import type { Sandbox, SandboxCommand, SandboxPath, SandboxPolicy } from "./sandbox.ts"
import { seccompFilter } from "./seccomp.ts"
import { systemPaths } from "./system-paths.ts"

export interface BubblewrapOptions {
  /** Paths that every thread may read, such as a toolchain in the home folder. Default: none. */
  readable?: readonly string[]
  /** Paths that every thread may read, and under `workspace-write` also write. Default: none. */
  writable?: readonly string[]
  /** Paths that no thread may read, even inside its folder. The store is always hidden. Default: none. */
  hidden?: readonly string[]
  /** The path of `bwrap`. Default: the first on the `PATH`, outside the working directory and `node_modules`. */
  program?: string
}

const Path = z
  .string()
  .min(1)
  .transform((path) => resolve(path))
const Paths = z.array(Path).default([])
const Options = z.strictObject({ readable: Paths, writable: Paths, hidden: Paths, program: Path.optional() })

const ISOLATION = ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--die-with-parent"]
/** The folder is in memory. */
const PRIVATE_TMP = ["--perms", "1777", "--size", String(2 * 2 ** 30), "--tmpfs", "/tmp"]
const IN_TMP = { TMPDIR: "/tmp", TMP: "/tmp", TEMP: "/tmp", XDG_CACHE_HOME: "/tmp/.cache" }
const CHECK_MS = 10_000

/**
 * Confines commands on Linux, with bubblewrap 0.8 or later. They reach their thread's folder and the system's programs,
 * and have no network.
 *
 * @example
 * const sandbox = bubblewrapSandbox({ readable: ["/opt/toolchain"] })
 * const runtime = await openRuntime({ store, model, tools, sandbox, defaults: { sandbox: "workspace-write" } })
 */
export function bubblewrapSandbox(options: BubblewrapOptions = {}): Sandbox {
  const { program: given, ...own } = parse(Options, options, "")
  let program = given
  let system: Promise<SandboxPath[]> | undefined

  async function wrap({ argv, cwd, env }: SandboxCommand, { paths, network }: SandboxPolicy): Promise<SandboxCommand> {
    program ??= findProgram()
    if (accessTo(paths, program) === "write") throw new Error(`${program} lies in a folder that commands may write`)
    const filter = seccompFilter()
    const shared = await (system ??= systemPaths())
    const { mounts, files } = await mountsOf(paths)
    const profile = [
      ISOLATION,
      network ? ["--share-net"] : [],
      ["--seccomp", "3"],
      PRIVATE_TMP,
      linksTo([...shared, ...paths]),
      outermost(shared.map(({ path }) => path)).flatMap((path) => ["--ro-bind-try", path, path]),
      mounts,
      ["--proc", "/proc", "--dev", "/dev"],
      paths[0]?.path === "/" ? [] : ["--remount-ro", "/"],
      ["--chdir", cwd],
    ]
    return {
      argv: [program, ...profile.flat(), "--", ...argv],
      cwd: "/",
      env: { ...env, ...IN_TMP },
      descriptors: [filter, ...files],
    }
  }

  async function check(): Promise<void> {
    if (process.platform !== "linux") throw new Error("bubblewrap needs Linux")
    // Builds from before August 2024 cannot mount a descriptor, so the check has one.
    const policy: SandboxPolicy = { paths: [{ path: process.execPath, access: "read" }], network: false }
    const { exitCode, output } = await runCommand(
      { argv: ["/bin/sh", "-c", "true"], cwd: "/" },
      { env: {}, timeoutMs: CHECK_MS, confinement: { wrap: (command) => wrap(command, policy) } },
    )
    if (exitCode !== 0) throw new Error(output.trim() || `${program} exited with code ${exitCode}`)
  }

  return { ...own, check, wrap }
}

/** A project's own folders may be on the `PATH`, and a command may have written to those. */
function findProgram(): string {
  const isProjects = (folder: string): boolean =>
    folder.includes("/node_modules/") || (process.cwd() !== "/" && isInside(process.cwd(), folder))
  const folders = (process.env.PATH ?? "").split(delimiter).filter((each) => isAbsolute(each) && !isProjects(each))
  const found = folders.map((folder) => join(folder, "bwrap")).find(existsSync)
  if (!found) throw new Error("bwrap is not on the PATH; install the package bubblewrap")
  return found
}

const outermost = (paths: readonly string[]): string[] =>
  [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isInside(other, path)))

/** These come before the mounts, which cover any link that they have too. */
function linksTo(paths: readonly SandboxPath[]): string[] {
  const targets = new Map(paths.flatMap(({ alias, path }) => (alias === undefined ? [] : [[alias, path] as const])))
  return outermost([...targets.keys()]).flatMap((alias) => ["--symlink", targets.get(alias)!, alias])
}

/**
 * Only what exists is mounted, since bubblewrap would leave a placeholder for the rest. It is mounted by descriptor,
 * since a command that still runs could swap a path for a link.
 */
async function mountsOf(paths: readonly SandboxPath[]): Promise<{ mounts: string[]; files: FileHandle[] }> {
  const [mounts, covers, files]: [string[], string[], FileHandle[]] = [[], [], []]
  try {
    for (const { path, access } of paths) {
      const stats = await statsOf(path).catch(() => null)
      if (!stats || stats.isSymbolicLink()) continue
      if (access !== "none") {
        files.push(await pin(path))
        mounts.push(access === "write" ? "--bind-fd" : "--ro-bind-fd", String(3 + files.length), path)
      } else if (stats.isDirectory()) {
        mounts.push("--tmpfs", path)
        covers.push("--remount-ro", path)
      } else mounts.push("--ro-bind", "/dev/null", path)
    }
  } catch (error) {
    await Promise.all(files.map((file) => file.close()))
    throw error
  }
  return { mounts: [...mounts, ...covers], files }
}
