import { execFileSync } from "node:child_process"
import * as fs from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { applyPatchTool, sqliteStore } from "../../../src/index.ts"
import { parsePatch } from "../../../src/tools/patch/parse.ts"
import { planPatch } from "../../../src/tools/patch/plan.ts"
import { writePlan } from "../../../src/tools/patch/write.ts"
import { accept, decline, directory, threadWith } from "../builtin/support.ts"
import { change, contents, directoryWith, framed, patch } from "./support.ts"

const editor = (files, responses, settings = {}) =>
  threadWith({ apply_patch: applyPatchTool() }, responses, { cwd: directoryWith(files), ...settings })
const asking = { approvalPolicy: "untrusted" }

describe("a patch", () => {
  it("adds, moves and deletes files, and is shown as an item", async () => {
    const move = "*** Update File: old\n*** Move to: deep/er/moved\n-one\n+two"
    const call = patch("*** Add File: new\n+hello", move, "*** Delete File: gone")
    const { cwd, run } = await editor({ old: "one\n", gone: "bye\n" }, [call])
    const [item] = (await run()).items
    expect(contents(cwd)).toEqual({ new: "hello\n", deep: null, "deep/er": null, "deep/er/moved": "two\n" })
    expect(item).toMatchObject({ type: "fileChange", status: "completed" })
    expect(item.changes).toMatchObject([
      { path: `${cwd}/gone`, kind: { type: "delete" }, diff: "bye\n" },
      { path: `${cwd}/new`, kind: { type: "add" }, diff: "hello\n" },
      {
        path: `${cwd}/old`,
        kind: { type: "update", move_path: `${cwd}/deep/er/moved` },
        diff: expect.stringContaining("@@ -1 +1 @@\n-one\n+two\n"),
      },
    ])
  })

  it.each([
    ["text", "custom"],
    ["json", "function"],
  ])("that takes %s is offered as a %s tool", async (input, form) => {
    const { model, run } = await threadWith({ apply_patch: applyPatchTool({ input }) }, [])
    await run()
    expect(model.requests[0].tools).toMatchObject([{ type: form, name: "apply_patch" }])
  })

  it.each([
    ["<<EOF", "EOF"],
    ["<<'EOF'", "EOF\n"],
    ['<<"EOF"\r', "  EOF\r\n"],
    ["apply_patch << 'PATCH'\n", "\nPATCH"],
  ])("may be wrapped in the heredoc %j", (first, last) => {
    const plain = framed("*** Add File: a\n+$HOME\n+EOF")
    expect(parsePatch(`${first}\n${plain}\n${last}`)).toEqual(parsePatch(plain))
  })

  it.each([
    [`<<EOF\n${framed("*** Delete File: a")}`, /line 4 .* ends the heredoc/],
    [`<<EOF\n${framed("*** Delete File: a")}\nEOF\nls`, /line 6 .* ends the heredoc/],
    [`cd sub && apply_patch <<EOF\n${framed("*** Delete File: a")}\nEOF`, /line 1 .* Begin Patch/],
    ["<<EOF\nEOF", /line 1 .* Begin Patch/],
  ])("is refused as %j", (text, cause) => expect(() => parsePatch(text)).toThrow(cause))

  it("keeps a file's mode, and writes through a link", async () => {
    const { cwd, run } = await editor({ script: "a\nb\n" }, [
      patch(change("link", "a", "1"), change("script", "b", "2")),
    ])
    fs.chmodSync(join(cwd, "script"), 0o750)
    fs.symlinkSync("script", join(cwd, "link"))
    await run()
    expect(contents(cwd)).toEqual({ link: "1\n2\n", script: "1\n2\n" })
    expect(fs.statSync(join(cwd, "script")).mode & 0o777).toBe(0o750)
  })

  it("shows what it would overwrite", async () => {
    const { run } = await editor({ a: "precious\n" }, [patch("*** Add File: a\n+new")], asking)
    const [waiter] = (await run(decline)).waiters
    expect(waiter.item.changes).toMatchObject([{ kind: { type: "update" }, diff: "@@ -1 +1 @@\n-precious\n+new\n" }])
  })

  it.each([
    [change("b", "absent", "x"), /cannot update b: these lines were not found/],
    [change("missing", "a", "x"), /no such file/],
    [change("latin1", "a", "x"), /not UTF-8 text/],
    ["*** Delete File: .", /not a regular file/],
    ["*** Add File: b/under\n+x", /not a directory/],
    ["*** Update File: b\n*** Move to: latin1", /exists already/],
    ["*** Add File: c\n+x\n*** Add File: c/under\n+x", /no file was changed/],
  ])("changes nothing when a later part fails: %j", async (part, cause) => {
    const files = { a: "a\n", b: "b\n", latin1: Buffer.from("a\n\xe9\n", "latin1") }
    const { cwd, run } = await editor(files, [patch(change("a", "a", "x"), "*** Add File: new/file\n+x", part)])
    const before = contents(cwd)
    const { outputs, of } = await run()
    expect(outputs[0]).toMatch(cause)
    expect(contents(cwd)).toEqual(before)
    expect(of("diff.updated")).toEqual([])
  })

  it("changes nothing when it is interrupted", async () => {
    const cwd = directoryWith({ a: "a\n" })
    const plan = await planPatch(parsePatch(framed(change("a", "a", "x"), "*** Add File: new/file\n+x")), cwd)
    await expect(writePlan(plan, { signal: AbortSignal.abort(), recordPatch: async () => {} })).rejects.toThrow(
      /no file was changed/,
    )
    expect(contents(cwd)).toEqual({ a: "a\n" })
  })

  it("does not overwrite a file that is saved while the patch is being written", async () => {
    const cwd = directoryWith({ a: "a\n", b: "b\n" })
    const plan = await planPatch(parsePatch(framed(change("a", "a", "x"), change("b", "b", "x"))), cwd)
    const recordPatch = async () => fs.writeFileSync(join(cwd, "b"), "saved\n")
    await expect(writePlan(plan, { signal: new AbortController().signal, recordPatch })).rejects.toThrow(/someone else/)
    expect(contents(cwd)).toEqual({ a: "a\n", b: "saved\n" })
  })

  it.each(["threads.db", "threads.db-shm", "threads.db-wal"])("leaves %s of an open database alone", async (name) => {
    const cwd = directory()
    const store = sqliteStore(join(cwd, "threads.db"))
    const { run } = await threadWith(
      { apply_patch: applyPatchTool() },
      [patch(`*** Delete File: ${name}`)],
      { cwd },
      { store },
    )
    expect((await run()).outputs[0]).toMatch(/database that is in use/)
    expect(fs.readdirSync(cwd)).toContain(name)
  })

  it("loses nothing to a patch of another thread", async () => {
    const cwd = directoryWith({ a: "1\n2\n3\n4\n" })
    const worlds = await Promise.all([1, 2, 3, 4].map((n) => editor({}, [patch(change("a", n, `${n}!`))], { cwd })))
    await Promise.all(worlds.map(({ run }) => run()))
    expect(contents(cwd)).toEqual({ a: "1!\n2!\n3!\n4!\n" })
  })
})

describe("while a patch waits for approval", () => {
  it.each([
    ["an edit elsewhere in the file is kept", "a\nmine\n", "x\nmine\n", "completed"],
    ["an edit of the same line stops the patch", "mine\n", "mine\n", "failed"],
  ])("%s", async (_, edited, after, status) => {
    const { cwd, run } = await editor({ a: "a\n" }, [patch(change("a", "a", "x"))], asking)
    const { items } = await run(() => (fs.writeFileSync(join(cwd, "a"), edited), accept()))
    expect(contents(cwd)).toEqual({ a: after })
    expect(items).toMatchObject([{ status }])
  })

  const move = "*** Update File: a\n*** Move to: b"
  it.each([
    ["a file that it adds", "*** Add File: b\n+x", "b", "mine\n"],
    ["a file that it replaces", "*** Add File: a\n+x", "a", "a\nmine\n"],
    ["a file that it deletes", "*** Delete File: a", "a", "a\nmine\n"],
    ["a binary file that it deletes", "*** Delete File: binary", "binary", "\0mine"],
    ["the target of its move", move, "b", "mine\n"],
    ["a new line that its change would fit", change("a", "a", "x"), "a", "mine\na\na\n"],
  ])("work in %s stops it", async (_, part, name, work) => {
    const files = { a: "a\n", binary: "\0" }
    const { cwd, run } = await editor(files, [patch(part)], asking)
    const { items } = await run(() => (fs.writeFileSync(join(cwd, name), work), accept()))
    expect(contents(cwd)).toEqual({ ...files, [name]: work })
    expect(items).toMatchObject([{ status: "failed" }])
  })

  it("a folder that is removed stays removed", async () => {
    const { cwd, run } = await editor({}, [patch("*** Add File: drafts/new/a\n+x")], asking)
    fs.mkdirSync(join(cwd, "drafts"))
    const { outputs } = await run(() => (fs.rmdirSync(join(cwd, "drafts")), accept()))
    expect(contents(cwd)).toEqual({})
    expect(outputs[0]).toMatch(/not run: what it would do has changed/)
  })

  it.each([
    ["file", "link", (folder) => join(folder, "a")],
    ["folder", "link/a", (folder) => folder],
  ])("the file behind a link to a %s is shown, and no other is written", async (_, name, targetIn) => {
    const [shown, other] = [directoryWith({ a: "a\n" }), directoryWith({ a: "a\n" })]
    const { cwd, run } = await editor({}, [patch(change(name, "a", "x"))], asking)
    const link = join(cwd, "link")
    fs.symlinkSync(targetIn(shown), link)
    const { waiters } = await run(() => (fs.rmSync(link), fs.symlinkSync(targetIn(other), link), accept()))
    expect(waiters[0].item.changes).toMatchObject([{ path: join(shown, "a") }])
    expect([contents(shown), contents(other)]).toEqual([{ a: "a\n" }, { a: "a\n" }])
  })

  it.each([
    ["deletion", "*** Delete File: a"],
    ["move", move],
    ["replacement", "*** Add File: a\n+other"],
    ["emptying", "*** Update File: a\n@@\n-x"],
  ])("accepting an edit for the session does not cover a file's %s", async (_, part) => {
    const both = patch(change("a", "a", "x"), ...(part === move ? ["*** Add File: b\n+b"] : []))
    const { cwd, run } = await editor({ a: "a\n" }, [both, "Done", patch(part)], asking)
    await run(() => ({ decision: "acceptForSession" }))
    fs.rmSync(join(cwd, "b"), { force: true })
    expect((await run(decline)).waiters).toHaveLength(1)
    expect(contents(cwd)).toEqual({ a: "x\n" })
  })

  it("an interrupt declines it", async () => {
    const { cwd, thread, run } = await editor({ a: "a\n" }, [patch(change("a", "a", "x"))], asking)
    expect(await run(() => void thread.interrupt())).toMatchObject({ items: [{ status: "declined" }] })
    expect(contents(cwd)).toEqual({ a: "a\n" })
  })

  it("accepting for the session covers the same files only", async () => {
    const calls = [patch(change("a", "a", "x")), patch(change("a", "x", "y")), patch(change("b", "b", "x"))]
    const { cwd, run } = await editor({ a: "a\n", b: "b\n" }, calls, asking)
    const answers = [{ decision: "acceptForSession" }, decline()]
    await run(() => answers.shift())
    expect(contents(cwd)).toEqual({ a: "y\n", b: "b\n" })
  })
})

describe("the turn's diff", () => {
  it("takes git from the turn's start to its end", async () => {
    const files = { "a b": "1\r\n2\r\n", gone: "no newline", old: "same\n", back: "b\n" }
    const calls = [
      patch(change("a b", 1, "x"), change("back", "b", "c"), "*** Add File: brief\n+x", "*** Delete File: gone"),
      patch(change("a b", 2, "y"), change("back", "c", "b"), "*** Delete File: brief", "*** Add File: empty"),
      patch("*** Update File: old\n*** Move to: née"),
    ]
    const { cwd, run } = await editor(files, [calls])
    const { diff } = (await run()).of("diff.updated").at(-1)
    const copy = directoryWith(files)
    execFileSync("git", ["apply", "--whitespace=nowarn"], { cwd: copy, input: diff })
    expect(contents(copy)).toEqual(contents(cwd))
    expect(contents(cwd)).toEqual({ "a b": "x\r\ny\r\n", back: "b\n", empty: "", née: "same\n" })
    expect(diff).not.toMatch(/back|brief/)
  })

  it("starts afresh with each turn", async () => {
    const { run } = await editor({}, [patch("*** Add File: z\n+z"), "Done", patch("*** Add File: a.txt\n+a")])
    await run()
    expect((await run()).of("diff.updated").map(({ diff }) => diff)).toEqual([
      "diff --git a/a.txt b/a.txt\nnew file mode 100644\n" +
        `index ${"0".repeat(40)}..78981922613b2afb6025042ff6bd878ac1994e85\n` +
        "--- /dev/null\n+++ b/a.txt\n@@ -0,0 +1 @@\n+a\n",
    ])
  })
})
