// `import` of a SQLite store, which goes whole into PostgreSQL.
import { toWireJson } from "../../app-server/wire-json.ts"
import { messageOf, StoreFailed } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import { openDestination, type Destination } from "../../store/postgres/move.ts"
import { describePlace, type Place } from "../../store/postgres/place.ts"
import { isUnreachable } from "../../store/postgres/pool.ts"
import { openWholeStore, type WholeStore } from "../../store/sqlite/whole-store.ts"
import { withProgress } from "../progress.ts"
import { print, warn } from "../terminal.ts"
import { type ImportReport, summaryOf } from "./import-report.ts"

type Report = ImportReport<{ threadId: ThreadId }>

const failing =
  (operation: string) =>
  (cause: unknown): never => {
    throw new StoreFailed({ operation, cause })
  }

export async function importStore(file: string, place: Place, json = false): Promise<void> {
  const report: Report = { imported: 0, unchanged: 0, records: 0, failed: [] }
  const source = await openWholeStore(file).catch(failing(`open ${file}`))
  let destination: Destination | undefined
  try {
    destination = await openDestination(place).catch(failing(`open ${describePlace(place)}`))
    await withProgress("Importing", source.threadIds, (id) => importOne(source, id, destination!, report))
  } finally {
    await destination?.close()
    source.close()
  }
  if (report.failed.length > 0) process.exitCode = 1
  if (json) return print(`${toWireJson(report)}\n`)
  for (const { threadId, problem } of report.failed) warn(`thread ${threadId}: not imported: ${problem}`)
  await print(summaryOf(report, describePlace(place), "thread"))
}

/** One thread's failure stops no other, unless the server is gone. */
async function importOne(source: WholeStore, id: ThreadId, destination: Destination, report: Report): Promise<void> {
  try {
    const thread = source.thread(id)
    const isNew = await destination.receive(thread)
    report[isNew ? "imported" : "unchanged"] += 1
    if (isNew) report.records += thread.length
  } catch (error) {
    if (isUnreachable(error)) throw new Error(`${messageOf(error)}. Run the command again to go on`, { cause: error })
    report.failed.push({ threadId: id, problem: messageOf(error) })
  }
}
