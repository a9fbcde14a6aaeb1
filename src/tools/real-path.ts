import { realpath } from "node:fs/promises"
import { basename, dirname, join } from "node:path"

export function unlessMissing(error: NodeJS.ErrnoException): null {
  if (error.code !== "ENOENT") throw error
  return null
}

/** With every symbolic link resolved. The path need not exist. */
export async function realPathOf(path: string): Promise<string> {
  return (await realpath(path).catch(unlessMissing)) ?? join(await realPathOf(dirname(path)), basename(path))
}
