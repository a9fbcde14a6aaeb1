import { InvalidInput } from "../protocol/errors.ts"
import type { Store } from "./contract.ts"
import { describePlace, parsePlace, type Place } from "./postgres/place.ts"
import { storeOf } from "./rules/backend.ts"
import { withPeers } from "./rules/optional-peer.ts"
import { leaseMsOf, readOnlyOf, type StoreOptions } from "./rules/options.ts"

export interface PostgresStoreOptions extends StoreOptions {
  /** Holds the store's tables, and is made if missing. By default the URL's `schema` parameter, or "threadloom". */
  schema?: string
  /** The most connections for reads and writes, 10 by default. The heartbeat has one more. */
  poolSize?: number
}

const places = new WeakMap<Store, { place: Place; options: PostgresStoreOptions }>()

/** Where a store that `postgresStore` made keeps its threads. The URL may hold a password. */
export const placeOf = (store: Store): Place | undefined => places.get(store)?.place

/** The same store, with other defaults for the options that it was not given. */
export function withDefaults(store: Store, defaults: PostgresStoreOptions): Store {
  const { place, options } = places.get(store)!
  return postgresStore(place.url, { ...defaults, ...options, schema: place.schema })
}

/** Keeps threads in a PostgreSQL database, which processes on many hosts may share. */
export function postgresStore(url: string, options: PostgresStoreOptions = {}): Store {
  const { poolSize = 10 } = options
  const place = parsePlace(url, options.schema)
  const readOnly = readOnlyOf(options)
  const leaseMs = leaseMsOf(options)
  if (!Number.isInteger(poolSize) || poolSize < 1) {
    throw new InvalidInput({ field: "poolSize", problem: "expected a whole number from 1 on" })
  }
  const store = storeOf({
    location: describePlace(place),
    readOnly,
    async open() {
      const load = () => import("./postgres/backend.ts")
      const { postgresBackend } = await withPeers("the PostgreSQL store", ["@effect/sql-pg"], load)
      return postgresBackend(place, { readOnly, leaseMs, poolSize })
    },
  })
  places.set(store, { place, options })
  return store
}
