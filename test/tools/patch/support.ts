import * as fs from "node:fs"
import { join } from "node:path"
import { directory } from "../builtin/support.ts"

export const framed = (...parts) => ["*** Begin Patch", ...parts, "*** End Patch"].join("\n")
export const patch = (...parts) => ({
  item: { type: "custom_tool_call", call_id: crypto.randomUUID(), name: "apply_patch", input: framed(...parts) },
})
export const change = (path, from, to) => `*** Update File: ${path}\n@@\n-${from}\n+${to}`

export function directoryWith(files) {
  const cwd = directory()
  for (const [name, content] of Object.entries(files)) fs.writeFileSync(join(cwd, name), content)
  return cwd
}
export const contents = (cwd) =>
  Object.fromEntries(
    fs.readdirSync(cwd, { recursive: true }).map((name) => {
      const path = join(cwd, name)
      return [name, fs.statSync(path).isFile() ? fs.readFileSync(path, "latin1") : null]
    }),
  )
