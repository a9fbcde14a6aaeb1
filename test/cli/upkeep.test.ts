import { existsSync, readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { rolloutStore, sqliteStore } from "../../src/index.ts"
import { header, idOf, jsonl, legacyTurn, pathIn, put, scratchFolder } from "../store/rollout-file/files.ts"
import { snapshotOf } from "../store/support.ts"
import { open, turnsOf } from "../support/runtime.ts"
import { run } from "./run.ts"

async function withThreads(store, ...tenants: string[]) {
  const { runtime } = await open(() => "Hello", { store })
  const ids: string[] = []
  for (const tenant of tenants) {
    const thread = await runtime.start({ metadata: { tenant } })
    await (await thread.send("Hi")).result()
    ids.push(thread.id)
  }
  return { runtime, ids }
}

/** Thread 1 is 31 days old, and thread 2 is 29. */
function codexHome() {
  const home = scratchFolder()
  for (const [number, days] of [
    [1, 31],
    [2, 29],
  ] as const) {
    put(pathIn(home, number), jsonl([header(number), ...legacyTurn("t1", "Why?", "Because.")]))
    const time = new Date(Date.now() - days * 86_400_000)
    utimesSync(pathIn(home, number), time, time)
  }
  return home
}

describe("backup", () => {
  it("copies a store that another process has open, and will not do so again", async () => {
    const [file, copy] = [join(scratchFolder(), "threads.db"), join(scratchFolder(), "new folder", "copy.db")]
    const { runtime, ids } = await withThreads(sqliteStore(file), "a")
    expect(await run(["backup", copy, "--db", file])).toEqual({ stdout: `${copy}\n`, stderr: "", code: 0 })
    const restored = await open([], { store: sqliteStore(copy) })
    expect(await turnsOf(restored.runtime, ids[0]!)).toEqual(await turnsOf(runtime, ids[0]!))
    expect(await run(["backup", copy, "--db", file])).toMatchObject({
      stderr: `threadloom: invalid destination: ${copy} already exists\n`,
      code: 1,
    })
  })

  it("copies the threads of a Codex home with their ages, and changes nothing there", async () => {
    const [home, copy] = [codexHome(), join(scratchFolder(), "copy")]
    put(join(home, "auth.json"), "{}")
    const before = snapshotOf(home)
    expect((await run(["backup", copy, "--home", home])).code).toBe(0)
    expect([snapshotOf(home), readdirSync(copy)]).toEqual([before, ["sessions"]])
    expect((await run(["prune", "--older-than", "30d", "--dry-run", "--include-codex", "--home", copy])).stdout).toBe(
      `${idOf(1)}\n`,
    )
  })
})

describe("prune", () => {
  it("deletes what is chosen from a home of ours that is in use", async () => {
    const home = scratchFolder()
    const { runtime, ids } = await withThreads(rolloutStore(home), "a", "b=c")
    expect(await run(["prune", "--older-than", "0h", "--metadata", "tenant=b=c", "--home", home])).toEqual({
      stdout: `${ids[1]}\n`,
      stderr: `Deleted 1 thread from ${home}.\n`,
      code: 0,
    })
    expect((await runtime.list()).data.map(({ id }) => id)).toEqual([ids[0]])
  })

  it("deletes nothing of Codex's unless told to, even in a home that Threadloom has used", async () => {
    const home = codexHome()
    await (await withThreads(rolloutStore(home), "a")).runtime.close()
    const before = snapshotOf(join(home, "sessions"))
    const prune = (...more: string[]) => run(["prune", "--older-than", "30d", "--home", home, ...more])
    expect(await prune()).toMatchObject({ stdout: "", stderr: expect.stringContaining("--include-codex"), code: 0 })
    expect(snapshotOf(join(home, "sessions"))).toEqual(before)
    expect(JSON.parse((await prune("--include-codex", "--json")).stdout)).toEqual({ threadIds: [idOf(1)] })
    expect([existsSync(pathIn(home, 1)), existsSync(pathIn(home, 2))]).toEqual([false, true])
  })

  it("refuses an age that could be misread, and makes no store where there is none", async () => {
    const file = join(scratchFolder(), "typo.db")
    const outcomes = await Promise.all(["6m", "30d"].map((age) => run(["prune", "--older-than", age, "--db", file])))
    expect(outcomes).toMatchObject([
      { stderr: expect.stringContaining("hours, days or weeks"), code: 2 },
      { stderr: `threadloom: ${file} does not exist\n`, code: 1 },
    ])
    expect(existsSync(file)).toBe(false)
  })
})

it("doctor names each damaged line, also one that only the model reads", async () => {
  const home = scratchFolder()
  const { runtime, ids } = await withThreads(rolloutStore(home), "a", "b")
  const { path } = await runtime.read(ids[0])
  await runtime.close()
  const lines = readFileSync(path, "utf8").split("\n")
  const [asked, answered] = ['"Hi"', '"Hello"'].map((text) =>
    lines.findIndex((line) => line.includes('"response_item"') && line.includes(text)),
  )
  lines[asked] = lines[asked].replace('"Hi"', '"Hi')
  lines[answered] = lines[answered].replace('"content"', '"c0ntent"')
  writeFileSync(path, lines.join("\n"))

  const { findings } = JSON.parse((await run(["doctor", "--home", home, "--json"])).stdout)
  expect(findings).toEqual([{ level: "warning", threadId: ids[0], message: expect.any(String) }])
  expect(findings[0].message.split("\n")).toEqual([
    `${path}:${asked + 1}: skipped, as it is not valid JSON`,
    expect.stringContaining(`${path}:${answered + 1}: skipped, as its message has a bad content`),
  ])
})
