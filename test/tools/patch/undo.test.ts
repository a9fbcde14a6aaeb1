// `git apply -R` undoes a turn's diff. Nothing is committed, so git has only the diff to go by.
import { execFileSync } from "node:child_process"
import { randomBytes } from "node:crypto"
import * as fs from "node:fs"
import { dirname, join } from "node:path"
import { expect, it } from "vitest"
import { applyPatchTool } from "../../../src/index.ts"
import { directory, threadWith } from "../builtin/support.ts"
import { change, contents, patch } from "./support.ts"

const add = (path) => `*** Add File: ${path}\n+new`
const remove = (path) => `*** Delete File: ${path}`
const move = (from, to) => `*** Update File: ${from}\n*** Move to: ${to}`
const git = (cwd, args, input = "") => execFileSync("git", args, { cwd, input, stdio: "pipe" })

/** A file whose name ends in .sh is executable. */
function repositoryWith(files) {
  const root = directory()
  git(root, ["init", "--template="])
  for (const [name, content] of Object.entries(files)) {
    const path = join(root, name)
    fs.mkdirSync(dirname(path), { recursive: true })
    if (content.linkTo) fs.symlinkSync(content.linkTo, path)
    else fs.writeFileSync(path, content, { mode: name.endsWith(".sh") ? 0o755 : 0o644 })
  }
  return root
}

const stateOf = (root) =>
  Object.entries(contents(root)).map(([name, text]) => [name, text, fs.lstatSync(join(root, name)).mode & 0o170100])

async function diffOf(cwd, patches) {
  const { run } = await threadWith({ apply_patch: applyPatchTool() }, patches, { cwd })
  const { items, of } = await run()
  expect(items.map(({ status }) => status)).toEqual(patches.map(() => "completed"))
  return of("diff.updated").at(-1).diff
}

const ODD = ["a b", 'q"uote', "back\\slash", "t\tab", "bell\x07", "c\rr", "née 日本", "-dash", "x b/y", "dev/null"]
const TEXTS = ["a", "a\nb", "a\r\nb\r\n", "a\r\nb", "a\rb\r", "a\nb\r\n", "\ufeffa\n", "a\n\n\n", "a\n-- b\n\\ c \n"]
const BINARY = [Buffer.from("caf\xe9\n", "latin1"), Buffer.of(0), Buffer.concat([Buffer.of(0), randomBytes(3000)])]
const numbered = (values) => Object.fromEntries(values.entries())
const each = (values, edit) => patch(...values.map((_, index) => edit(index)))

it.each([
  [
    "files above and below a subfolder",
    { "in/a": "a\n", top: "a\n" },
    [patch(change("a", "a", "b"), remove("../top"), add("x/y"))],
    "in",
  ],
  [
    "a folder reached by a link",
    { "deep/in/a": "a\n", short: { linkTo: "deep/in" } },
    [patch(change("a", "a", "b"))],
    "short",
  ],
  [
    "edits through links",
    { "d/a": "a\n", l: { linkTo: "d/a" }, m: { linkTo: "d" } },
    [patch(change("l", "a", "b"), add("m/n"))],
  ],
  ["edits of any line ending", numbered(TEXTS), [each(TEXTS, (name) => change(name, "a", "x\n+y"))]],
  ["deletions of any line ending", numbered(TEXTS), [each(TEXTS, remove)]],
  [
    "empty files",
    { a: "", b: "", c: "c\n", d: "" },
    [patch(remove("a"), add("b"), "*** Update File: c\n-c", move("d", "e"), "*** Add File: f")],
  ],
  [
    "odd names",
    Object.fromEntries(ODD.map((name) => [name, "a\n"])),
    [patch(...ODD.flatMap((name) => [change(name, "a", "b"), `*** Add File: ${name}2`]))],
  ],
  [
    "executables",
    { "a.sh": "a\n", "b.sh": "b\n", "c.sh": "c\n" },
    [patch(change("a.sh", "a", "x"), remove("b.sh"), move("c.sh", "d"))],
  ],
  [
    "a change of mode",
    { "a.sh": "new\n", "b.sh": "b\n" },
    [patch(remove("a.sh"), remove("b.sh")), patch(add("a.sh"), add("b.sh"))],
  ],
  ["a swap", { a: "a\n", "b.sh": "b\n" }, [patch(move("a", "c")), patch(move("b.sh", "a")), patch(move("c", "b.sh"))]],
  ["a file that becomes a folder", { a: "a\n" }, [patch(remove("a")), patch(add("a/b"))]],
  ["deletions of binary files", numbered(BINARY), [each(BINARY, remove)]],
  ["moves of binary files", numbered(BINARY), [each(BINARY, (name) => move(name, `to/${name}`))]],
  ["binary files that are overwritten and edited", numbered(BINARY), [each(BINARY, add), patch(change(0, "new", "x"))]],
])("git undoes and redoes %s", async (_, files, patches, cwd = "") => {
  const root = repositoryWith(files)
  const before = stateOf(root)
  const diff = await diffOf(join(root, cwd), patches)
  const after = stateOf(root)
  git(root, ["apply", "-R"], diff)
  expect(stateOf(root)).toEqual(before)
  git(root, ["apply"], diff)
  expect(stateOf(root)).toEqual(after)
})

it("names the files that git would refuse, and git undoes the rest", async () => {
  const [root, outside] = [repositoryWith({ a: "a\n" }), join(directory(), "notes")]
  const diff = await diffOf(root, [patch(add(outside), add(".git/extra")), patch(change("a", "a", "b"))])
  expect(diff.split("\n", 2)).toEqual(
    [outside, `${root}/.git/extra`].map((path) => `# Also patched, outside the work tree: ${path}`),
  )
  git(root, ["apply", "-R"], diff)
  expect(fs.readFileSync(join(root, "a"), "utf8")).toBe("a\n")
})
