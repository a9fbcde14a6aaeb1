// A log stores some paths as `file:` URLs, and may come from another system than the one that reads it.
import { posix, win32 } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"

const WINDOWS_PATH = /^([a-z]:[\\/]|\\\\[\w.-]+\\.)/i
const WINDOWS_URL = /^file:\/\/(\/[a-z]:|[^/])/i

/** In the writer's notation. What is no usable `file:` URL is shown as it is. */
export function toPath(url: string): string {
  try {
    return fileURLToPath(url, { windows: WINDOWS_URL.test(url) })
  } catch {
    return url
  }
}

export const toFileUrl = (path: string): string => pathToFileURL(path, { windows: WINDOWS_PATH.test(path) }).href

export const isAbsolutePath = (path: string): boolean => path.startsWith("/") || WINDOWS_PATH.test(path)

export function resolvePath(cwd: string, path: string): string {
  if (!isAbsolutePath(cwd)) return path
  return (WINDOWS_PATH.test(cwd) ? win32 : posix).resolve(cwd, path)
}
