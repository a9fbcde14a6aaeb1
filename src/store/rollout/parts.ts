// The parts of one open rollout store, and the look-ups that its reads and writes share.
import { ThreadNotFound } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { RolloutFile } from "../rollout-file/layout.ts"
import { openSegment } from "../rollout-file/records.ts"
import type { JournalRow } from "../sqlite/journal.ts"
import type { Catalog } from "./catalog.ts"
import type { Changes } from "./changes.ts"
import type { Home } from "./home.ts"
import type { IndexFile } from "./index-file.ts"
import type { Projections } from "./projections.ts"
import type { State } from "./state.ts"

export interface Parts {
  home: Home
  state: State
  index: IndexFile
  catalog: Catalog
  projections: Projections
  changes: Changes
}

/** The thread's current file. A draft has none. */
export async function findFile({ home, state, index, catalog }: Parts, id: ThreadId): Promise<RolloutFile | undefined> {
  const row = state.read(() => state.journal.find(id))
  if (row && !row.materialized) return undefined
  const file = (row && state.journal.isOwn(row) ? home.known(id) : undefined) ?? home.current(id)
  if (file || row) return file
  // Only the catalog knows of a header that names another thread than its file's name does.
  await index.use((db) => catalog.update(db))
  return home.known(id)
}

export async function requireFile(parts: Parts, threadId: ThreadId): Promise<RolloutFile> {
  const file = await findFile(parts, threadId)
  if (!file) throw new ThreadNotFound({ threadId })
  return file
}

/** Inside a write: makes the journal agree with the file, which another program may have written or moved. */
export function adopt({ state }: Parts, id: ThreadId, file: RolloutFile): JournalRow {
  const { journal } = state
  const { header } = openSegment(file.path)
  const row = journal.find(id) ?? journal.add(id, { header, metadata: {}, entries: {} })
  journal.markMaterialized(row, header)
  journal.setArchived(row, file.archived)
  state.setPath(row, file.path)
  return journal.require(id)
}
