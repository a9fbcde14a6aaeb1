// Makes, once for all files, what a user installs from: a tarball and a git repository of the working tree.
import { execFileSync } from "node:child_process"
import { mkdirSync, mkdtempSync, readFileSync, realpathSync } from "node:fs"
import { rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { pathToFileURL } from "node:url"
import type { TestProject } from "vitest/node"
import manifest from "../../package.json" with { type: "json" }

declare module "vitest" {
  interface ProvidedContext {
    scratch: string
    tarball: string
    gitUrl: string
    prebuilds: string
  }
}

function pack(scratch: string): string {
  execFileSync("npm", ["pack", "--silent", "--pack-destination", scratch], { stdio: ["ignore", "inherit", "inherit"] })
  return join(scratch, `${manifest.name}-${manifest.version}.tgz`)
}

function commit(scratch: string): string {
  const repository = join(scratch, "threadloom.git")
  execFileSync("git", ["init", "--quiet", "--bare", repository])
  const git = (...args: string[]) => execFileSync("git", ["--git-dir", repository, "--work-tree", ".", ...args])
  git("add", "--all")
  git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--no-gpg-sign", "--message", "Release")
  return `git+${pathToFileURL(repository).href}`
}

/** The install script of better-sqlite3 takes the checkout's binary from here, in place of a download or a compile. */
function prebuild(scratch: string): string {
  const driver = resolve("node_modules/better-sqlite3")
  const { version } = JSON.parse(readFileSync(join(driver, "package.json"), "utf8"))
  const name = `better-sqlite3-v${version}-node-v${process.versions.modules}-${process.platform}-${process.arch}.tar.gz`
  const folder = join(scratch, "prebuilds")
  mkdirSync(folder)
  execFileSync("tar", ["-czf", join(folder, name), "-C", driver, "build/Release/better_sqlite3.node"])
  return folder
}

export default function setup(project: TestProject) {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "threadloom-package-")))
  project.provide("scratch", scratch)
  project.provide("tarball", pack(scratch))
  project.provide("gitUrl", commit(scratch))
  project.provide("prebuilds", prebuild(scratch))
  return () => rm(scratch, { recursive: true, force: true })
}
