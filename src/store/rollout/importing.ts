import { statSync } from "node:fs"
import type { RolloutRecord, SessionMeta } from "../../protocol/rollout.ts"
import type { Import } from "../contract.ts"
import { archivedPath } from "../rollout-file/layout.ts"
import { appendThreadName } from "../rollout-file/thread-names.ts"
import { importLog, type ImportTarget } from "../rules/import-log.ts"
import { goneAnotherWay } from "../rules/log.ts"
import { frozen, wholeLog } from "./log.ts"
import { adopt, type Parts } from "./parts.ts"
import { beginFile, extendFile, firstPath, makeAppendable } from "./writing.ts"

export const importInto = (parts: Parts, log: Import): Promise<number> =>
  importLog(log, (header) => parts.changes.inTurn(header.id, async () => targetOf(parts, log, header)))

function targetOf(parts: Parts, log: Import, header: SessionMeta): ImportTarget {
  const { home, state, changes } = parts
  const { journal } = state
  const { id } = header
  const found = home.current(id)
  const existing = found ? wholeLog(frozen(home.chain(found)), "asc") : []
  // A step is added only to the file as the step before left it, or as it was when it was compared.
  const look = (): string => {
    const file = home.known(id)
    return file ? `${statSync(file.path).size} ${file.path}` : ""
  }
  let expected = look()

  function begin(records: RolloutRecord[]): void {
    const stale = journal.find(id)
    if (stale && !stale.materialized) throw goneAnotherWay(id, 0)
    if (stale) {
      // The thread's file was deleted by hand, and this brings it back.
      journal.fenceIfIdle(stale)
      journal.remove(stale)
    }
    const row = journal.add(id, { header, metadata: log.metadata, entries: {} })
    const path = firstPath(parts, header)
    journal.setArchived(row, log.archived)
    beginFile(parts, row, log.archived ? archivedPath(home.path, path) : path, records)
    if (log.name !== null) appendThreadName(home.path, id, log.name, state.clock)
  }

  function extend(records: RolloutRecord[]): void {
    const file = home.known(id)!
    const row = adopt(parts, id, file)
    journal.fenceIfIdle(row)
    journal.touch(row)
    extendFile(parts, row, file.path, records)
  }

  async function append(position: number, records: RolloutRecord[]): Promise<void> {
    const check = (): void => {
      if (look() !== expected) throw goneAnotherWay(id, position)
    }
    check()
    const file = home.known(id)
    if (file && (await makeAppendable(parts, id, file)) !== file) expected = look()
    await changes.commit(id, () => {
      check()
      if (position === 0) begin(records)
      else extend(records)
    })
    await changes.finish(id)
    expected = look()
  }

  return { existing, append: (position, records) => changes.inTurn(id, () => append(position, records)) }
}
