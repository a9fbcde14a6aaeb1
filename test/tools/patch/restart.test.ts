import * as fs from "node:fs"
import { join } from "node:path"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { applyPatchTool, openRuntime, scriptedModel, sqliteStore } from "../../../src/index.ts"
import Database from "better-sqlite3"
import { parsePatch } from "../../../src/tools/patch/parse.ts"
import { planPatch } from "../../../src/tools/patch/plan.ts"
import { recoverPatch } from "../../../src/tools/patch/recover.ts"
import { writePlan } from "../../../src/tools/patch/write.ts"
import { directory } from "../builtin/support.ts"
import { change, contents, directoryWith, framed, patch } from "./support.ts"

/** A crash, as the disk sees it: the write that `left` counts down to never happens, and its caller never goes on. */
const crash = vi.hoisted(() => ({ left: Infinity, hung: [], happened: () => {} }))
vi.mock("node:fs/promises", async (original) => {
  const real = await original()
  const mortal = (name) => [name, (...args) => (crash.left-- === 0 ? hang() : real[name](...args))]
  /** Holds on to the call, whose open folder would otherwise be collected with a warning. */
  const hang = () => new Promise((resolve) => (crash.hung.push(resolve), crash.happened()))
  const [, create] = mortal("open")
  const open = (path, flags, mode) => (flags === "wx" ? create : real.open)(path, flags, mode)
  return { ...real, ...Object.fromEntries(["mkdir", "rename", "rm"].map(mortal)), open }
})

/** Whether the work was cut off before its write number `step`. */
function crashes(step, work) {
  return new Promise((resolve, reject) => {
    Object.assign(crash, { left: step, happened: () => resolve(true) })
    work().then(() => resolve(false), reject)
  }).finally(() => (crash.left = Infinity))
}

describe("a patch that is cut off", () => {
  const before = { a: "a\n", gone: "gone\n", old: "old\n", z: "z\n" }
  const after = { a: "A\n", deep: null, "deep/er": null, "deep/er/moved": "old\n", new: "new\n", z: "Z\n" }
  const text = framed(
    change("a", "a", "A"),
    "*** Delete File: gone",
    "*** Add File: new\n+new",
    "*** Update File: old\n*** Move to: deep/er/moved",
    change("z", "z", "Z"),
  )
  async function cutOff(step) {
    const cwd = directoryWith(before)
    const plan = await planPatch(parsePatch(text), cwd)
    let record
    const call = { signal: new AbortController().signal, recordPatch: async (given) => void (record = given) }
    return (await crashes(step, () => writePlan(plan, call))) && { cwd, record }
  }
  /** Two folders and eight spares are written before the first file is swapped. */
  const afterSwaps = (count) => cutOff(10 + count)

  it("at any write is whole or absent afterwards, also if its recovery is cut off", async () => {
    const outcomes = []
    for (let step = 0, found; (found = await cutOff(step)); step++) {
      await crashes(step % 4, () => recoverPatch(found.record))
      await recoverPatch(found.record)
      outcomes.push(contents(found.cwd))
    }
    expect(outcomes).toEqual([...Array(16).fill(before), ...Array(6).fill(after)])
  })

  it.each([
    ["a file that it had changed", "a", after],
    ["a file that it had not reached", "z", before],
  ])("keeps later work in %s", async (_, name, rest) => {
    const { cwd, record } = await afterSwaps(2)
    fs.writeFileSync(join(cwd, name), "mine\n")
    await recoverPatch(record)
    expect(contents(cwd)).toEqual({ ...rest, [name]: "mine\n" })
  })
})

describe.each([
  ["this release", () => {}],
  [
    "0.1.0",
    (db) => db.exec(`UPDATE entries SET value = json_remove(value, '$.effect') WHERE name LIKE '%turn/call/%'`),
  ],
])("an approval that %s stored", (_, rewrite) => {
  it.each([
    ["applies its patch after a restart", {}, { notes: "new\n" }],
    ["overwrites nothing that was written in between", { notes: "mine\n" }, { notes: "mine\n" }],
  ])("%s", async (_, written, expected) => {
    const [cwd, file] = [directory(), join(directory(), "threads.db")]
    const open = (script) =>
      openRuntime({ store: sqliteStore(file), model: scriptedModel(script), tools: { apply_patch: applyPatchTool() } })
    const first = await open([patch("*** Add File: notes\n+new")])
    const turn = await (await first.start({ cwd })).send("Go")
    for await (const { type } of turn.events()) if (type === "waiter.opened") break
    await first.close()
    const db = new Database(file)
    rewrite(db)
    db.close()
    for (const [name, text] of Object.entries(written)) fs.writeFileSync(join(cwd, name), text)

    const second = await open(["Done"])
    onTestFinished(() => second.close())
    const [waiter] = (await second.waiters()).data
    await second.answer(waiter.id, { decision: "accept" })
    await second.turn(waiter.threadId, waiter.turnId).result()
    expect(contents(cwd)).toEqual(expected)
  })
})
