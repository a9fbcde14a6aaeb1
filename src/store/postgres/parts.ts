// Opens and closes what one writer is made of.
import { newId } from "../../protocol/ids.ts"
import type { Clock } from "../../time/clock.ts"
import { Database } from "./database.ts"
import { Histories } from "./histories.ts"
import { migrate } from "./migrate.ts"
import { Owner } from "./owner.ts"
import type { PostgresLocation } from "./location.ts"
import { Projections } from "./projection.ts"
import { Receipts } from "./receipts.ts"
import { Writer } from "./writer.ts"

/** How long closing waits for a server that does not answer. */
const CLOSE_MS = 5000

export interface Settings {
  readOnly: boolean
  leaseMs: number
  poolSize: number
  clock?: Clock
}

export interface Parts {
  db: Database
  owner: Owner
  receipts: Receipts
  writer: Writer
  histories: Histories
  projections: Projections
  /** Waits for `lastWrites`, releases every lease, and waits for `lastCalls`. Nothing is retried meanwhile. */
  close(lastWrites?: Promise<void>, lastCalls?: Promise<unknown>): Promise<void>
}

export async function openParts(
  location: PostgresLocation,
  { readOnly, leaseMs, poolSize, clock }: Settings,
): Promise<Parts> {
  const [db, heartbeats] = [new Database(location, poolSize, readOnly), new Database(location, 1, readOnly)]
  try {
    await migrate(db, location.schema, readOnly)
  } catch (error) {
    db.close()
    throw error
  }
  db.isPatient = heartbeats.isPatient = true
  const owner = new Owner(newId(), heartbeats, leaseMs, clock)
  const receipts = new Receipts(db, owner.id)
  const writer = new Writer(db, receipts, owner.id)
  const histories = new Histories(db, writer)

  async function close(lastWrites?: Promise<void>, lastCalls?: Promise<unknown>): Promise<void> {
    const disconnect = (): void => [db, heartbeats].forEach((each) => each.close())
    db.isPatient = heartbeats.isPatient = false
    const timer = setTimeout(disconnect, CLOSE_MS)
    await lastWrites
    // Should these fail, the leases expire instead.
    await owner.retire().catch(() => {})
    await receipts.retire().catch(() => {})
    await lastCalls
    clearTimeout(timer)
    disconnect()
  }

  return { db, owner, receipts, writer, histories, projections: new Projections(db, histories), close }
}
