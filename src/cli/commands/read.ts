import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs"
import { tmpdir } from "node:os"
import { basename, join } from "node:path"
import * as Effect from "effect/Effect"
import { threadJson } from "../../app-server/wire-json.ts"
import { StoreUnsupported } from "../../protocol/errors.ts"
import { isIdPrefix, isUuid, newId, parseThreadId } from "../../protocol/ids.ts"
import type { Thread, TokenUsage } from "../../protocol/thread.ts"
import type { Runtime } from "../../runtime/api.ts"
import { readTail } from "../../runtime/session/restored.ts"
import type { ThreadStore } from "../../store/contract.ts"
import { isCompressed } from "../../store/rollout-file/bytes.ts"
import { newRolloutPath, SESSIONS } from "../../store/rollout-file/layout.ts"
import { hasHiddenCalls } from "../hidden-calls.ts"
import { readFromRuntime, usingRuntime } from "../runtime.ts"
import { exitOnSignal } from "../signals.ts"
import { describeSkipped } from "../skipped.ts"
import { sourceAt } from "../sources.ts"
import { checkStoreOptions, chosenStore, pathOf, type StoreOptions, usingStore } from "../store.ts"
import { print, terminalWidth, warn } from "../terminal.ts"
import { threadIdOf } from "../thread-id.ts"

interface Options extends StoreOptions {
  recoverToolCalls?: boolean
  full?: boolean
  json?: boolean
}

export async function read(target: string, options: Options): Promise<void> {
  checkStoreOptions(options)
  if (isUuid(target) || (isIdPrefix(target) && !existsSync(target))) {
    const id = await threadIdOf(target, options)
    return readFromRuntime(options, async (runtime) => show(runtime, id, await runtime.read(id), options))
  }
  if (!existsSync(pathOf(target))) throw new Error(`${JSON.stringify(target)} is neither a thread id nor a file`)
  return readFile(pathOf(target), options)
}

/** The file is linked into a home of its own, so that it reads by the same rules as any other, whatever its size. */
async function readFile(path: string, options: Options): Promise<void> {
  const source = sourceAt(path)
  const chain = source.chain()
  const { id } = chain.at(-1)!.header
  const home = scratchHome()
  const ownName = newRolloutPath(home, id, new Date(), newId()) + (isCompressed(path) ? ".zst" : "")
  const linkTo = (file: string): string => join(home, SESSIONS, basename(file === path ? ownName : file))
  for (const { file } of chain) symlinkSync(file, linkTo(file))
  const unlinked = (text: string): string =>
    chain.reduce((text, { file }) => text.replace(linkTo(file), () => file), text)

  await usingRuntime(await chosenStore({ home }, { readOnly: false }), async (runtime) => {
    const found = await runtime.read(id).catch((error: Error) => Promise.reject(new Error(unlinked(error.message))))
    const thread = { ...found, path, archived: source.archived, name: source.nameOf(id) ?? found.name }
    for (const line of thread.skipped?.lines ?? []) line.file = unlinked(line.file)
    await show(runtime, id, thread, { ...options, home, db: undefined })
  })
}

function scratchHome(): string {
  const home = mkdtempSync(join(tmpdir(), "threadloom-"))
  process.once("exit", () => rmSync(home, { recursive: true, force: true }))
  exitOnSignal()
  mkdirSync(join(home, SESSIONS))
  return home
}

async function show(runtime: Runtime, id: string, thread: Thread, options: Options): Promise<void> {
  const { json, full = false, recoverToolCalls } = options
  if (json) {
    for await (const piece of threadJson(thread, runtime.history(id, { recoverToolCalls, format: "json" })))
      await print(piece)
    await print("\n")
  } else {
    const { renderHeading, renderTurn, renderUsage } = await import("../transcript.ts")
    const layout = { width: terminalWidth(), full }
    let number = 0
    const mayHideCalls = thread.historyMode === "legacy" && !recoverToolCalls
    const shown = new Set<string>()
    const usage = await usageByTurn(runtime, id)
    await print(renderHeading(thread))
    for await (const turns of runtime.history(id, { recoverToolCalls })) {
      for (const turn of turns) await print(renderTurn(turn, ++number, layout, usage.get(turn.id)))
      if (mayHideCalls) for (const turn of turns) for (const { id } of [turn, ...turn.items]) shown.add(id)
    }
    if (number === 0) await print("\nThis thread has no turns.\n")
    else await print(renderUsage(await totalUsage(id, options)))
    if (number > 0 && mayHideCalls) await noteHiddenCalls(id, shown, options)
  }
  if (thread.skipped) warn(describeSkipped(thread.skipped))
}

/** Of the turns that Threadloom has run. A PostgreSQL store that has not been migrated has no index of them. */
async function usageByTurn(runtime: Runtime, threadId: string): Promise<Map<string, TokenUsage>> {
  const usage = new Map<string, TokenUsage>()
  let cursor: string | null | undefined
  do {
    const page = await runtime.findTurns({ threadId, cursor, limit: 100 }).catch((error: unknown) => {
      if (!(error instanceof StoreUnsupported)) throw error
    })
    for (const turn of page?.data ?? []) usage.set(turn.turnId, turn.usage)
    cursor = page?.nextCursor
  } while (cursor)
  return usage
}

/** The log's last count, which Codex writes too. */
async function totalUsage(id: string, options: StoreOptions): Promise<TokenUsage | undefined> {
  const last = (store: ThreadStore) =>
    Effect.flatMap(store.journal(parseThreadId(id)), (stored) =>
      readTail(store, { ...stored, header: { ...stored.header, id: parseThreadId(id) } }),
    )
  return (await usingStore(await chosenStore(options, { readOnly: true }), (store) => Effect.runPromise(last(store))))
    .usage?.total
}

async function noteHiddenCalls(id: string, shown: ReadonlySet<string>, options: StoreOptions): Promise<void> {
  const store = await chosenStore(options, { readOnly: true })
  if (await usingStore(store, (opened) => hasHiddenCalls(opened, parseThreadId(id), shown))) {
    warn("This thread has commands or tool calls that are not shown. --recover-tool-calls shows them.")
  }
}
