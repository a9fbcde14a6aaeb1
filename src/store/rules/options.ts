import { resolve } from "node:path"
import { InvalidInput } from "../../protocol/errors.ts"
import { isConnectionString } from "./connection-string.ts"

export interface StoreOptions {
  /** Reads only: every write fails with `StoreReadOnly`. */
  readOnly?: boolean
  /** How long after its last sign of life another host's process keeps its threads. 10 seconds by default. */
  leaseMs?: number
}

export const DEFAULT_LEASE_MS = 10_000
const MAX_LEASE_MS = 86_400_000

export function leaseMsOf({ leaseMs = DEFAULT_LEASE_MS }: StoreOptions): number {
  if (Number.isInteger(leaseMs) && leaseMs > 0 && leaseMs <= MAX_LEASE_MS) return leaseMs
  throw new InvalidInput({ field: "leaseMs", problem: `expected a whole number from 1 to ${MAX_LEASE_MS}` })
}

export function readOnlyOf({ readOnly = false }: StoreOptions): boolean {
  if (typeof readOnly === "boolean") return readOnly
  throw new InvalidInput({ field: "readOnly", problem: "expected true or false" })
}

/** Absolute, so that a later change of directory does not move the store. */
export function pathOf(field: string, path: string): string {
  const isPath = typeof path === "string" && path.trim() !== "" && !path.includes("\0") && !isConnectionString(path)
  if (isPath) return resolve(path)
  throw new InvalidInput({ field, problem: "expected a path" })
}
