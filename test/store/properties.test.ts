import { appendFileSync } from "node:fs"
import fc from "fast-check"
import { describe, expect, it, vi } from "vitest"
import { replay } from "../support/replay.ts"
import { logFrom, randomLog, SEEDED } from "./random-log.ts"
import { allPages, asStored, everything, freshStores, importOf, LIST, newDraft, open, putRollout } from "./support.ts"
import { rolloutStore, scratch } from "./support.ts"

vi.setConfig({ testTimeout: 30_000 + SEEDED.numRuns * 500 })

const lineEnding = fc.constantFrom("\n", "\n", "\n", "\r\n", "\n \n", "\nnot json\n", '\n{"torn":\n', "")

it("indexing a file in any number of steps equals indexing it at once", async () => {
  const homes = [scratch(), scratch()]
  const [stepwise, atOnce] = [await open(rolloutStore(homes[0])), await open(rolloutStore(homes[1]))]
  const shown = async (store, id, home) => JSON.parse(JSON.stringify(await everything(store, id)).replaceAll(home, ""))
  const endings = fc.array(lineEnding, { minLength: 1, maxLength: 20 })
  const cuts = fc.array(fc.tuple(fc.nat(), fc.integer({ min: -3, max: 40 })), { maxLength: 8 })
  const property = fc.asyncProperty(randomLog, endings, cuts, async (sample, endings, cuts) => {
    const { meta, log } = logFrom(sample)
    const [first, ...rest] = asStored(meta, log).map((record) => JSON.stringify(record))
    const lines = rest.map((line, at) => Buffer.from(line + endings[at % endings.length]))
    const body = Buffer.concat(lines)
    // Most cuts fall near the end of a line, where they are hardest.
    const endOf = (line) => Buffer.concat(lines.slice(0, line % (lines.length + 1))).length
    const offsets = cuts.map(([line, shift]) => Math.max(0, endOf(line) + shift)).sort((a, b) => a - b)

    const path = putRollout(homes[0], meta.id, `${first}\n`)
    let written = 0
    for (const offset of [...offsets, Infinity]) {
      await stepwise.thread(meta.id)
      appendFileSync(path, body.subarray(written, (written = offset)))
    }
    putRollout(homes[1], meta.id, Buffer.concat([Buffer.from(`${first}\n`), body]))
    expect(await shown(stepwise, meta.id, homes[0])).toEqual(await shown(atOnce, meta.id, homes[1]))
  })
  await fc.assert(property, SEEDED)
})

describe.each(Object.entries(freshStores))("the %s store", (_, freshStore) => {
  it("exports every record that it imported", async () => {
    const store = await open(freshStore())
    const property = fc.asyncProperty(randomLog, fc.nat(50), async (sample, cut) => {
      const { meta, log } = logFrom(sample)
      const added = (await store.import(importOf(log.slice(0, cut + 1)))) + (await store.import(importOf(log)))
      expect(added).toBe(log.length)
      expect(await store.records(meta.id)).toEqual(asStored(meta, log))
      const listed = await allPages((cursor) => store.list({ ...LIST, cursor }))
      const { skipped: _, ...thread } = await store.thread(meta.id)
      expect(listed.at(-1)).toEqual(thread)
    })
    await fc.assert(property, SEEDED)
  })

  it("pages through each turn and item of a replay once, in either direction, however they were committed", async () => {
    const store = await open(freshStore())
    const size = fc.integer({ min: 1, max: 7 })
    const property = fc.asyncProperty(randomLog, size, size, async (sample, limit, commits) => {
      const { meta, log } = logFrom(sample)
      const thread = await newDraft(store, meta)
      const step = Math.ceil(log.length / commits)
      for (let at = 0; at < log.length; at += step) await thread.append(log.slice(at, at + step))

      const turns = (direction) =>
        allPages((cursor) => store.turns(meta.id, { limit, direction, cursor, itemsView: "notLoaded" }))
      const items = (direction) => allPages((cursor) => store.items(meta.id, { limit, direction, cursor }))
      const expected = replay(asStored(meta, log)).turns
      const shells = expected.map((turn) => ({ ...turn, items: [], itemsView: "notLoaded" }))
      expect(await turns("asc")).toEqual(shells)
      expect(await turns("desc")).toEqual(shells.toReversed())

      const all = (await store.items(meta.id, { limit: 1000, direction: "asc" })).data
      expect(await items("asc")).toEqual(all)
      expect(await items("desc")).toEqual(all.toReversed())
      for (const { id } of expected) {
        const replayed = expected.filter((turn) => turn.id === id).flatMap((turn) => turn.items)
        expect(all.filter(({ turnId }) => turnId === id).map(({ item }) => item)).toEqual(replayed)
      }
    })
    await fc.assert(property, SEEDED)
  })
})
