// Ctrl-C in the middle of a command that writes.
import { once } from "node:events"
import { readdirSync, watch } from "node:fs"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { expect, it } from "vitest"
import { run, start } from "../cli/run.ts"
import { header, jsonl, listedIds, logOf, open, putRollout, scratch } from "../store/support.ts"
import { sqliteStore, turnRecords } from "../store/support.ts"
import { ALL_LIMITS, sample } from "./sample.ts"

const TURNS = 400

function largeHome(threads: number) {
  const home = scratch()
  const metas = Array.from({ length: threads }, () => header({ history_mode: "legacy" }))
  for (const meta of metas) {
    const turns = Array.from({ length: TURNS }, (_, at) =>
      turnRecords(meta, `t${at}`, { answer: "word ".repeat(10_000) }),
    )
    putRollout(home, meta.id, jsonl([...logOf(meta), ...turns.flat()]))
  }
  return { home, id: metas[0].id }
}

/** Sends the signal as soon as the command has put something into the folder. */
async function interrupted(args: string[], folder: string, signal: NodeJS.Signals = "SIGINT") {
  const watcher = watch(folder)
  const { child, exited } = start(args)
  await once(watcher, "change")
  watcher.close()
  child.kill(signal)
  return { stderr: await text(child.stderr), code: await exited }
}

it.each(
  sample(["SIGINT"], [
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ] as const),
)("after %s, export and backup leave nothing behind", async (signal, code) => {
  const { home, id } = largeHome(2)
  const db = join(scratch(), "threads.db")
  await run(["import", home, "--db", db])
  const folder = scratch()
  const copy = join(folder, "copy")
  for (const args of [
    ["export", id, "--home", home, "-o", copy],
    ["backup", copy, "--home", home],
    ["backup", copy, "--db", db],
  ]) {
    expect([args, await interrupted(args, folder, signal), readdirSync(folder)]).toEqual([
      args,
      { stderr: "", code },
      [],
    ])
  }
})

it.runIf(ALL_LIMITS)("import stops between two threads, and the next one goes on from there", async () => {
  const { home } = largeHome(4)
  const folder = scratch()
  const args = ["import", home, "--db", join(folder, "threads.db")]

  expect(await interrupted(args, folder)).toEqual({ stderr: "Stopped. Run the command again to go on.\n", code: 130 })
  expect(readdirSync(folder)).toEqual(["threads.db", "threads.db-reserve"])
  const { length } = await listedIds(await open(sqliteStore(args[3])))
  expect(length).toBeLessThan(4)
  expect(JSON.parse((await run([...args, "--json"])).stdout)).toMatchObject({ imported: 4 - length, unchanged: length })
})
