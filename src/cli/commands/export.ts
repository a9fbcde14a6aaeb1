import { existsSync } from "node:fs"
import { writeFile } from "node:fs/promises"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { escapeRawControls } from "../../app-server/wire-json.ts"
import type { StoredThread } from "../../store/contract.ts"
import { HomeFiles } from "../../store/rollout-file/home-files.ts"
import { encodeLines } from "../../store/rollout-file/json-line.ts"
import { archivedPath, newRolloutPath } from "../../store/rollout-file/layout.ts"
import { appendThreadName } from "../../store/rollout-file/thread-names.ts"
import { writeBackup } from "../../store/rules/backup.ts"
import { exitOnSignal } from "../signals.ts"
import { describeSkipped } from "../skipped.ts"
import { chosenStore, pathOf, type StoreOptions, usingStore } from "../store.ts"
import { plain, print, warn } from "../terminal.ts"
import { threadIdOf } from "../thread-id.ts"

interface Options extends StoreOptions {
  output?: string
  into?: string
}

export async function exportThread(id: string, options: Options): Promise<void> {
  const threadId = await threadIdOf(id, options)
  exitOnSignal()
  await usingStore(await chosenStore(options, { readOnly: true }), async (store) => {
    const thread = await Effect.runPromise(store.thread(threadId))
    const lines = Stream.toAsyncIterable(
      Stream.map(store.records(threadId, "asc"), (record) => escapeRawControls(encodeLines([record]).toString())),
    )
    if (options.into !== undefined) await writeIntoHome(pathOf(options.into), thread, lines)
    else if (options.output !== undefined) await writeNew(pathOf(options.output), lines)
    else for await (const line of lines) await print(line)
    if (thread.skipped) warn(describeSkipped(thread.skipped))
  })
}

async function writeIntoHome(home: string, thread: StoredThread, lines: AsyncIterable<string>): Promise<void> {
  const files = new HomeFiles(home)
  files.refresh()
  const [existing] = files.filesOf(thread.id)
  if (existing) throw new Error(`that home already has this thread, in ${existing.path}`)
  const path = newRolloutPath(home, thread.id, new Date(thread.createdAt * 1000))
  await writeNew(thread.archived ? archivedPath(home, path) : path, lines)
  if (thread.name !== null) appendThreadName(home, thread.id, thread.name)
}

/** The file appears whole or not at all. */
async function writeNew(file: string, lines: AsyncIterable<string>): Promise<void> {
  if (existsSync(file)) throw new Error(`${file} already exists`)
  if (/\.zst$/i.test(file)) throw new Error("an export is not compressed; name it .jsonl, or pipe it through zstd")
  await writeBackup(file, (partial) => writeFile(partial, lines, { mode: 0o600, flush: true }))
  await print(`${plain(file)}\n`)
}
