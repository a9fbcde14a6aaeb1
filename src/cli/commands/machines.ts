import { mkdir, readdir, readFile, writeFile } from "node:fs/promises"
import { dirname, join } from "node:path"
import { files } from "#diagrams"
import { pathOf } from "../store.ts"
import { print } from "../terminal.ts"

export async function machines(given: string, { check }: { check?: boolean }): Promise<void> {
  const folder = pathOf(given)
  if (check) return checkDiagrams(folder)
  for (const [name, text] of Object.entries(files)) {
    const path = join(folder, name)
    await mkdir(dirname(path), { recursive: true })
    await writeFile(path, text)
    await print(`${path}\n`)
  }
}

async function checkDiagrams(folder: string): Promise<void> {
  const problems: string[] = []
  for (const [name, text] of Object.entries(files)) {
    const found = await readFile(join(folder, name), "utf8").catch(unlessMissing)
    // Git may have checked the files out with Windows line ends.
    if (found?.replaceAll("\r\n", "\n") !== text)
      problems.push(`${name} is ${found === undefined ? "missing" : "stale"}`)
  }
  for (const name of (await readdir(join(folder, "machines")).catch(unlessMissing)) ?? []) {
    const isStray = /\.(svg|mmd|json)$/.test(name) && !(`machines/${name}` in files)
    if (isStray) problems.push(`machines/${name} belongs to no machine`)
  }
  if (problems.length > 0) {
    throw new Error(
      [`the diagrams in ${folder} are out of date. Run this again without --check.`, ...problems].join("\n  "),
    )
  }
}

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT") throw error
}
