// Builders for tests that drive a whole runtime.
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, onTestFinished } from "vitest"
import { memoryStore, openRuntime, rolloutStore, scriptedModel, sqliteStore, tool } from "../../src/index.ts"
import type { Runtime, RuntimeOptions, Script, ThreadEvent, TurnHandle } from "../../src/index.ts"
import { faultyStore } from "../../src/testing/faulty-store.ts"

export function folder() {
  const path = mkdtempSync(join(tmpdir(), "threadloom-"))
  onTestFinished(() => rmSync(path, { recursive: true, force: true }))
  return path
}

export const DURABLE_STORES = {
  sqlite: () => sqliteStore(join(folder(), "threads.db")),
  rollout: () => rolloutStore(folder()),
}

/** The test fails if the runtime reports a failure that the test has not taken out of `errors`. */
export async function open(script: Script, options: Partial<RuntimeOptions> = {}) {
  const store = options.store ?? memoryStore()
  const faults = faultyStore(store)
  const errors: unknown[] = []
  const model = scriptedModel(script)
  const onError = (error: unknown) => faults.isDead || errors.push(error)
  const runtime = await openRuntime({ model, pollMs: 5, graceMs: 20, onError, ...options, store: faults.store })
  onTestFinished(async () => {
    await runtime.close({ drainMs: 0 })
    expect(errors).toEqual([])
  })
  /** Nothing more reaches the store, as after kill -9. */
  async function crash() {
    faults.die()
    await runtime.close({ drainMs: 0 })
  }
  return { runtime, model, store, faults, errors, crash }
}

export async function openThread(
  script: Script,
  options?: Partial<RuntimeOptions>,
  start?: Parameters<Runtime["start"]>[0],
) {
  const opened = await open(script, options)
  return { ...opened, thread: await opened.runtime.start(start) }
}

export function gate<T = void>() {
  let open!: (value: T) => void
  const opened = new Promise<T>((resolve) => (open = resolve))
  return { opened, open }
}

export { pause } from "../../src/testing/kit/pause.ts"

export const forever = () => new Promise<never>(() => {})

/** A tool that notes each input that it is run with. */
export function spyTool(options: Partial<Parameters<typeof tool>[0]> = {}) {
  const runs: unknown[] = []
  const run = (input: never, context: never) => {
    runs.push(input)
    return options.run ? options.run(input, context) : "ok"
  }
  return Object.assign(tool({ description: "A tool", ...options, run }), { runs })
}

export async function until<Type extends ThreadEvent["type"]>(
  events: AsyncIterable<ThreadEvent>,
  type: Type,
  fits: (event: Extract<ThreadEvent, { type: Type }>) => boolean = () => true,
) {
  for await (const event of events) {
    if (event.type === type && fits(event as never)) return event as Extract<ThreadEvent, { type: Type }>
  }
  throw new Error(`the events ended without ${type}`)
}

export const waiterOf = async (turn: TurnHandle, skip = 0) =>
  (await until(turn.events(), "waiter.opened", () => skip-- === 0)).waiter

/** Up to and including the first event that fits, else all. */
export async function collect(
  events: AsyncIterable<ThreadEvent>,
  isLast: (event: ThreadEvent) => boolean = () => false,
) {
  const all: ThreadEvent[] = []
  for await (const event of events) if (all.push(event) && isLast(event)) break
  return all
}

export const ended = (event: ThreadEvent) => event.type === "turn.completed"

export async function turnsOf(runtime: Runtime, threadId: string) {
  return (await runtime.read(threadId, { includeTurns: true })).turns
}

/** Items of a history or of a prompt, a short line each. */
export function lines(items: readonly object[]) {
  return items.map((given) => {
    const item = given as Record<string, never>
    const texts = (parts: { text?: string; type: string }[]) =>
      parts.map((part) => part.text ?? `<${part.type}>`).join(" ")
    const type: string = item.type!
    if (type === "userMessage") return `user: ${texts(item.content!)}`
    if (type === "agentMessage") return `agent: ${String(item.text)}`
    if (type === "dynamicToolCall") return `${String(item.tool)}: ${String(item.status)}`
    if (type === "message") return `${String(item.role)}: ${texts(item.content!).split("\n")[0]}`
    if (type === "function_call" || type === "custom_tool_call") return `call ${String(item.name)}`
    return type.endsWith("call_output") ? `output: ${String(item.output)}` : type
  })
}

export const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => expect.unreachable("it did not fail"),
    (error: unknown) => error as Error & Record<string, unknown>,
  )
