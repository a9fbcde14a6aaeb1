// The folders that programs need in order to run. Whole trees would be too much: services keep their code in
// /usr/src or /opt, and their secrets in /etc.
import { existsSync } from "node:fs"
import { readdir } from "node:fs/promises"
import { dirname, join } from "node:path"
import { resolved } from "./policy.ts"
import type { SandboxPath } from "./sandbox.ts"

const PROGRAMS = /^(s?bin|lib(32|64|x32|exec)?|include|share|go|\w+-linux-\w+)$/
const SETTINGS = [
  "alternatives|ld\\.so\\.cache|ld-musl-.*|passwd|group|localtime|timezone|os-release|debian_version",
  "nsswitch\\.conf|hosts|host\\.conf|resolv\\.conf|gai\\.conf|services|protocols|crypto-policies",
  "fonts|terminfo|mime\\.types|java(-.*)?|python3[.\\d]*|perl",
]
const ENTRIES: Record<string, RegExp> = {
  "/": /^(s?bin|lib(32|64|x32)?)$/,
  "/usr": PROGRAMS,
  "/usr/local": PROGRAMS,
  "/etc": new RegExp(`^(${SETTINGS.join("|")})$`),
  "/etc/ssl": /^(certs|cert\.pem|openssl\.cnf)$/,
  "/etc/pki": /^ca-trust$/,
  "/etc/pki/tls": /^(certs|cert\.pem|openssl\.cnf)$/,
  "/etc/ca-certificates": /^extracted$/,
}

/** With the Node that runs this process, which a version manager keeps in the home folder. */
export async function systemPaths(): Promise<SandboxPath[]> {
  const listed = Object.entries(ENTRIES).map(async ([folder, wanted]) => {
    const names = await readdir(folder).catch(() => [])
    return names.filter((name) => wanted.test(name)).map((name) => join(folder, name))
  })
  const node = ["include/node", "bin", "lib/node_modules"].map((part) => join(dirname(dirname(process.execPath)), part))
  const names = [...(await Promise.all(listed)).flat(), ...(existsSync(node[0]!) ? node : [])]
  return resolved([...new Set(names)], "read")
}
