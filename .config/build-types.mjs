// Writes the declarations to dist/types, and keeps only the files that an entry point leads to.
import { execFileSync } from "node:child_process"
import { cpSync, readFileSync, rmSync } from "node:fs"
import { join, relative, resolve } from "node:path"

const ALL = resolve("node_modules/.cache/threadloom/types")
const KEPT = "dist/types"

const tsc = (args, options) => execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...args], options)

const { exports } = JSON.parse(readFileSync("package.json", "utf8"))
const entries = Object.values(exports).flatMap(({ types }) => (types ? join(ALL, relative(KEPT, types)) : []))

rmSync(ALL, { recursive: true, force: true })
tsc(["--declaration", "--emitDeclarationOnly", "--stripInternal", "--outDir", ALL], { stdio: "inherit" })

const reached = tsc(["--ignoreConfig", "--listFilesOnly", "--module", "nodenext", ...entries], { encoding: "utf8" })
for (const file of reached.split(/\r?\n/)) {
  if (resolve(file).startsWith(ALL)) cpSync(file, join(KEPT, relative(ALL, file)))
}
