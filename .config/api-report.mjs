// Writes docs/api/: for each entry point, every declaration that a user can reach. With --check, only compares.
import { createHash } from "node:crypto"
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { resolve } from "node:path"
import { CompilerState, Extractor, ExtractorConfig } from "@microsoft/api-extractor"
import { createPatch } from "diff"

const FOLDER = "docs/api"
const SCRATCH = "node_modules/.cache/threadloom/api"

const { exports } = JSON.parse(readFileSync("package.json", "utf8"))
const entries = Object.entries(exports).filter(([, { types }]) => types)
const files = entries.map(([, { types }]) => resolve(types))

const configOf = (types) =>
  ExtractorConfig.prepare({
    packageJsonFullPath: resolve("package.json"),
    configObject: {
      projectFolder: resolve("."),
      mainEntryPointFilePath: types,
      newlineKind: "lf",
      compiler: { overrideTsconfig: { extends: "./tsconfig.json", include: [], files } },
      apiReport: {
        enabled: true,
        includeForgottenExports: true,
        reportFileName: "entry",
        reportFolder: SCRATCH,
        reportTempFolder: SCRATCH,
      },
      messages: { compilerMessageReporting: { default: { logLevel: "error" } } },
    },
  })

const compilerState = CompilerState.create(configOf(files[0]), { additionalEntryPoints: files })

function declarationsOf(types) {
  const { succeeded } = Extractor.invoke(configOf(types), {
    compilerState,
    localBuild: true,
    messageCallback: (message) => (message.handled = message.logLevel !== "error"),
  })
  if (!succeeded) throw new Error(`API Extractor could not read ${types}`)
  const [, code] = /```ts\n(.*)```/s.exec(readFileSync(`${SCRATCH}/entry.api.md`, "utf8"))
  return code
    .replace(/^ *\/\/ (@public( \(undocumented\))?|\(undocumented\)|\(No @packageDocumentation.*)\n/gm, "")
    .trim()
    .split(/\n\n+/)
    .map(withMachineDigested)
}

/** A machine's inferred type repeats those of all its children, over thousands of lines. */
function withMachineDigested(declaration) {
  const digest = createHash("sha256").update(declaration).digest("hex").slice(0, 16)
  return declaration.replace(/^((?:export )?const \w+: StateMachine)<.*/s, `$1</* inferred, digest ${digest} */>;`)
}

const isExported = (declaration) => /^export /m.test(declaration)
const isImport = (declaration) => declaration.startsWith("import ")
const section = (title, declarations) =>
  declarations.length > 0 ? `\n## ${title}\n\n\`\`\`ts\n${declarations.join("\n\n")}\n\`\`\`\n` : ""

const main = declarationsOf(exports["."].types)
const inMain = new Set(main.map((declaration) => declaration.replace(/^export /m, "")))

function reportOf(entry, types) {
  const all = entry === "." ? main : declarationsOf(types)
  const hidden = all.filter((declaration) => !isExported(declaration) && !isImport(declaration))
  return [
    `# \`threadloom${entry.slice(1)}\`\n\nWritten by \`npm run api\`. Do not edit.`,
    entry === "." ? "\n" : " Types that it shares with `threadloom` are in [that report](index.md).\n",
    section("Imported", all.filter(isImport)),
    section("Exported", all.filter(isExported)),
    section("Reachable, but not exported", entry === "." ? hidden : hidden.filter((type) => !inMain.has(type))),
  ].join("")
}

const reports = new Map(
  entries.map(([entry, { types }]) => [`${entry.slice(2) || "index"}.md`, reportOf(entry, types)]),
)

if (process.argv.includes("--check")) {
  for (const name of new Set([...reports.keys(), ...readdirSync(FOLDER)])) {
    const file = `${FOLDER}/${name}`
    const kept = existsSync(file) ? readFileSync(file, "utf8") : ""
    if (kept === reports.get(name)) continue
    console.error(createPatch(file, kept, reports.get(name) ?? ""))
    process.exitCode = 1
  }
  if (process.exitCode) console.error("The public API has changed. If that is meant, run `npm run api` and commit.")
} else {
  rmSync(FOLDER, { recursive: true, force: true })
  mkdirSync(FOLDER)
  for (const [name, report] of reports) writeFileSync(`${FOLDER}/${name}`, report)
}
