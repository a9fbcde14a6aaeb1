import { existsSync } from "node:fs"
import * as Stream from "effect/Stream"
import { toWireJson } from "../../app-server/wire-json.ts"
import { decodeRecord } from "../../history/codec/decode.ts"
import { messageOf, StoreFailed } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { Thread } from "../../protocol/thread.ts"
import type { Runtime } from "../../runtime/api.ts"
import type { ThreadStore } from "../../store/contract.ts"
import { HomeFiles } from "../../store/rollout-file/home-files.ts"
import { Home } from "../../store/rollout/home.ts"
import { bubblewrapSandbox } from "../../tools/sandbox/bubblewrap.ts"
import { agentOf } from "../agent.ts"
import { readConfig } from "../config.ts"
import { withProgress } from "../progress.ts"
import { checkEnforced } from "../restrictions.ts"
import { readFromRuntime } from "../runtime.ts"
import { damagedLines, describeSkipped } from "../skipped.ts"
import { namesIn } from "../sources.ts"
import { chosenStore, homeOf, locationOf, type StoreOptions, usingStore } from "../store.ts"
import { counted, plain, print, styled } from "../terminal.ts"

interface Finding {
  /** An error hides a thread or stops the app-server. With a warning, the thread still reads. */
  level: "error" | "warning"
  threadId: string | null
  message: string
}

interface Report {
  store: string
  threads: number
  turns: number
  findings: Finding[]
  /** Only the app-server needs one, and can do without. */
  sandbox: { works: boolean; problem?: string }
}

/** Describes what is damaged in a thread's log, also in the records that only the model needs. */
type DamageCheck = (thread: Thread) => string | undefined | Promise<string | undefined>

export async function doctor(options: StoreOptions & { json?: boolean }): Promise<void> {
  const sandbox = await bubblewrapSandbox()
    .check()
    .then(
      () => ({ works: true }),
      (error: unknown) => ({ works: false, problem: messageOf(error) }),
    )
  const report: Report = { store: locationOf(options), threads: 0, turns: 0, findings: [], sandbox }
  await readFromRuntime(options, async (runtime) => {
    const ids = options.db === undefined ? checkFiles(report.store, report) : await listedIds(runtime)
    const checkAll = (damageOf: DamageCheck): Promise<void> =>
      withProgress("Reading", ids, (id) => checkThread(id, runtime, damageOf, report))
    if (options.db === undefined) return checkAll(damageInHome(report.store))
    const store = await chosenStore(options, { readOnly: true })
    await usingStore(store, (opened) => checkAll(({ id }) => damageInDatabase(opened, id)))
  })
  try {
    const config = await readConfig(homeOf(options))
    checkEnforced(config)
    agentOf(config)
  } catch (error) {
    report.findings.push({ level: "error", threadId: null, message: messageOf(error) })
  }
  if (report.findings.some(({ level }) => level === "error")) process.exitCode = 1
  await print(`${options.json ? toWireJson(report) : render(report)}\n`)
}

/** Goes by the files, since a listing leaves out those that have no header. Gives the ids in their names. */
function checkFiles(home: string, { findings }: Report): string[] {
  const files = new HomeFiles(home)
  files.refresh()
  for (const path of files.barred()) {
    findings.push({ level: "error", threadId: null, message: `${path}: this folder cannot be read` })
  }
  for (const path of files.strays()) {
    const message = `${path}: its name holds no thread id, so it is not listed. \`threadloom import\` adds it.`
    findings.push({ level: "warning", threadId: null, message })
  }
  namesIn(home, (message) => findings.push({ level: "warning", threadId: null, message }))
  return files.currentFiles().flatMap(({ threadId, rolloutId, path }) => {
    for (const copy of files.filesOf(threadId).filter((file) => file.rolloutId === rolloutId && file.path !== path)) {
      findings.push({ level: "warning", threadId, message: `${copy.path}: it is passed over for ${path}` })
    }
    if (existsSync(path)) return threadId
    findings.push({ level: "error", threadId, message: `${path}: this name leads to no file` })
    return []
  })
}

async function listedIds(runtime: Runtime): Promise<string[]> {
  const ids: string[] = []
  for (const archived of [false, true]) {
    let cursor: string | null = null
    do {
      const page = await runtime.list({ archived, cursor, limit: 100 })
      ids.push(...page.data.map(({ id }) => id))
      cursor = page.nextCursor
    } while (cursor !== null)
  }
  return ids
}

function damageInHome(path: string): DamageCheck {
  const home = new Home(path, () => undefined)
  return (thread) => {
    const damaged = damagedLines(home.chain(home.fileAt(thread.path!)!))
    return damaged && describeSkipped(damaged)
  }
}

async function damageInDatabase(store: ThreadStore, threadId: ThreadId): Promise<string | undefined> {
  let first: string | undefined
  let [number, count] = [0, 0]
  for await (const record of Stream.toAsyncIterable(store.records(threadId, "asc"))) {
    const problem = ++number === 1 ? undefined : decodeRecord(record).problem
    if (problem === undefined) continue
    first ??= `thread ${threadId}, record ${number}: skipped, as ${problem}`
    count += 1
  }
  return count > 1 ? `${first}\n… and ${counted(count - 1, "more skipped record")}` : first
}

async function checkThread(threadId: string, runtime: Runtime, damageOf: DamageCheck, report: Report): Promise<void> {
  const find = (level: Finding["level"], message: string): unknown => report.findings.push({ level, threadId, message })
  try {
    const thread = await runtime.read(threadId)
    const { id, path } = thread
    for await (const turns of runtime.history(threadId)) report.turns += turns.length
    report.threads += 1
    if (id !== threadId) find("warning", `${path}: its header names another thread, ${id}`)
    const damage = await damageOf(thread)
    if (damage !== undefined) find("warning", damage)
  } catch (error) {
    const message = messageOf(error)
    find("error", error instanceof StoreFailed ? `thread ${threadId}: ${message}` : message)
  }
}

function render({ store, threads, turns, findings, sandbox }: Report): string {
  const count = (level: string): string => counted(findings.filter((finding) => finding.level === level).length, level)
  const lines = findings.map(({ level, message }) => {
    const label = styled(level === "error" ? "red" : "yellow", level.padEnd(7))
    return `${label} ${plain(message).replaceAll("\n", "\n        ")}`
  })
  const verdict = findings.length === 0 ? "Nothing is wrong." : `${count("error")}, ${count("warning")}.`
  return [
    sandbox.works
      ? "The bubblewrap sandbox works."
      : `The bubblewrap sandbox does not work, so the app-server asks about each command and patch: ${plain(sandbox.problem!)}`,
    ...lines,
    `Read ${counted(threads, "thread")} (${counted(turns, "turn")}) in ${plain(store)}. ${verdict}`,
  ].join("\n")
}
