// Draws the machines and bundles the console's page. Each becomes a module of strings, loaded when it is first needed.
import { createHash } from "node:crypto"
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs"
import { resolve } from "node:path"
import { pathToFileURL } from "node:url"
import { build } from "esbuild"

const CACHE = "node_modules/.cache/threadloom"
const shared = { bundle: true, write: false, format: "esm", jsx: "automatic", logLevel: "warning" }

const writeModule = (file, values) =>
  writeFileSync(
    file,
    Object.entries(values)
      .map(([name, value]) => `export const ${name} = ${JSON.stringify(value)}\n`)
      .join(""),
  )

/** The layout takes seconds, so it is kept for as long as the machines, the drawing code and its libraries stay the same. */
async function drawn() {
  const { outputFiles } = await build({
    ...shared,
    entryPoints: ["src/inspect/diagrams/draw.tsx"],
    platform: "node",
    packages: "external",
    loader: { ".css": "text" },
  })
  const code = outputFiles[0].text
  const name = resolve(CACHE, createHash("sha256").update(code).update(readFileSync("package-lock.json")).digest("hex"))
  if (!existsSync(`${name}.json`)) {
    mkdirSync(CACHE, { recursive: true })
    writeFileSync(`${name}.mjs`, code)
    const { draw } = await import(pathToFileURL(`${name}.mjs`).href)
    writeFileSync(`${name}.${process.pid}`, JSON.stringify(await draw()))
    renameSync(`${name}.${process.pid}`, `${name}.json`)
  }
  return JSON.parse(readFileSync(`${name}.json`, "utf8"))
}

const { files, drawings } = await drawn()
mkdirSync("dist/inspect", { recursive: true })
writeModule("dist/inspect/diagrams.js", { files })

const { outputFiles, metafile } = await build({
  ...shared,
  entryPoints: ["src/inspect/page/main.tsx"],
  outdir: "page",
  minify: true,
  metafile: true,
  legalComments: "none",
  alias: { elkjs: "./node_modules/elkjs/lib/elk.bundled.js" },
  plugins: [
    {
      name: "drawings",
      setup(build) {
        build.onResolve({ filter: /^#drawings$/ }, ({ path }) => ({ path, namespace: "drawings" }))
        build.onLoad({ filter: /./, namespace: "drawings" }, () => ({
          contents: JSON.stringify(drawings),
          loader: "json",
        }))
      },
    },
  ],
})
const output = (extension) => outputFiles.find(({ path }) => path.endsWith(extension)).text
writeModule("dist/inspect/console-page.js", { script: output(".js"), style: output(".css") })

const folders = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
)
const licences = [...new Set(folders)].sort().map((folder) => {
  const { name, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"))
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name))
  return `${name}\n\n${file ? readFileSync(`${folder}/${file}`, "utf8") : license}`
})
writeFileSync("dist/inspect/LICENSES.txt", licences.join("\n\n"))
