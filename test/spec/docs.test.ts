import { existsSync, readdirSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { expect, it } from "vitest"

const filesIn = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name))
const PAGES = ["README.md", ...filesIn("docs").filter((path) => path.endsWith(".md") && !path.includes("node_modules"))]
const SOURCES = ["src", "machines", "test", "docs"].flatMap(filesIn)

const proseOf = (page) => readFileSync(page, "utf8").replace(/^ *```.*?^ *```/gms, "")
const found = (text, pattern) => [...text.matchAll(pattern)].map(([, first]) => first)

/** As GitHub makes them. */
const anchorsOf = (page) =>
  found(proseOf(page), /^#+ (.*)/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, "")
      .replaceAll(" ", "-"),
  )

function leadsSomewhere(page, link) {
  const [path, anchor] = link.split("#")
  const target = path ? join(dirname(page), path) : page
  return existsSync(target) && (!anchor || !target.endsWith(".md") || anchorsOf(target).includes(anchor))
}

it.each(PAGES)("every relative link of %s leads to a file, and to a heading if it names one", (page) => {
  const links = found(proseOf(page).replace(/`[^`]*`/g, ""), /\]\((?![a-z]+:)([^)\s]+)/g)

  expect(links.filter((link) => !leadsSomewhere(page, link))).toEqual([])
})

it.each(PAGES)("every source path that %s names exists", (page) => {
  const fromRoot = found(
    readFileSync(page, "utf8"),
    /(?<=[\s`])((?:src|machines|test|docs|\.ci|\.config)\/[\w./-]*\w)/g,
  )
  // Elsewhere than in the architecture, a name without a folder may be that of the reader's own file.
  const shortened = found(proseOf(page), /`(\w[\w./-]*\.(?:tsx?|mjs))`/g).filter(
    (path) => path.includes("/") || page.endsWith("architecture.md"),
  )

  expect([
    ...fromRoot.filter((path) => !existsSync(path) && !existsSync(`${path}.test.ts`)),
    ...shortened.filter((path) => !SOURCES.some((source) => `/${source}`.endsWith(`/${path}`))),
  ]).toEqual([])
})
