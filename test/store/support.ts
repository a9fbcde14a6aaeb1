import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { onTestFinished } from "vitest"
import { memoryStore } from "../../src/store/memory-store.ts"
import { rolloutStore } from "../../src/store/rollout-store.ts"
import { sqliteStore } from "../../src/store/sqlite-store.ts"
import { held } from "../../src/testing/store-contract/samples.ts"
import { allPages, openSession } from "../../src/testing/store-contract/session.ts"
import { onDisk } from "./on-disk.ts"

export * from "../../src/testing/store-contract/samples.ts"
export { allPages, memoryStore, onDisk, rolloutStore, sqliteStore }

/** Its name has spaces and accents, so that every test has. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "my thréads "))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

export const freshStores = {
  memory: () => memoryStore(),
  SQLite: () => onDisk.SQLite(scratch()),
  rollout: () => onDisk.rollout(scratch()),
}

export async function open(store, clock?) {
  const session = await openSession(store, clock)
  onTestFinished(() => session.close())
  return session
}

export const take = async (store, meta) => held(store, meta, (await store.acquire(meta.id)).epoch)

export const linesOf = (path) =>
  readFileSync(path, "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line))

export const jsonl = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join("")

/** Writes a rollout as another program would, and gives its path. */
export function putRollout(home, id, content, { folder = "sessions/2026/01/02", ending = ".jsonl" } = {}) {
  const path = join(home, folder, `rollout-2026-01-02T03-04-05-${id}${ending}`)
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, content)
  return path
}

export const removeIndex = (home) =>
  readdirSync(join(home, "threadloom"))
    .filter((name) => name.startsWith("index"))
    .forEach((name) => rmSync(join(home, "threadloom", name)))

/** Every file and folder, with its content and time. */
export const snapshotOf = (folder) =>
  [".", ...readdirSync(folder, { recursive: true, encoding: "utf8" }).sort()].map((name) => {
    const stats = statSync(join(folder, name))
    return [name, stats.mtimeMs, stats.isFile() && readFileSync(join(folder, name), "latin1")]
  })

/** All that a store shows of a thread. */
export const everything = async (store, id) => ({
  thread: await store.thread(id),
  turns: await allPages((cursor) => store.turns(id, { limit: 100, direction: "asc", itemsView: "summary", cursor })),
  items: await allPages((cursor) => store.items(id, { limit: 100, direction: "asc", cursor })),
})

/** For answers that differ only in who asks, or in the random ids of commits. */
export const withoutWriters = (value) =>
  JSON.parse(JSON.stringify(value), (name, field) => (["holder", "lastCommitId"].includes(name) ? undefined : field))

/** A zstd frame of one raw block (RFC 8878), since Node 20 cannot compress. */
export function zstdFrame(content) {
  const head = Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x38, 0, 0, 0])
  head.writeUIntLE((content.length << 3) | 1, 6, 3)
  return Buffer.concat([head, content])
}
