import type { Store } from "../../store/contract.ts"
import { branchingCases } from "./branching.ts"
import { journalCases } from "./journal.ts"
import { listingCases } from "./listing.ts"
import { managingCases } from "./managing.ts"
import { pruningCases } from "./pruning.ts"
import { readingCases } from "./reading.ts"
import { ifOffered, openSession, type Session } from "./session.ts"
import { writingCases } from "./writing.ts"

export interface StoreContractCase {
  name: string
  /** Rejects if the store, which must be empty, breaks the promise. It is opened several times, also at once. */
  run: (store: Store) => Promise<void>
}

/**
 * What every store must do, for any test runner:
 *
 *     for (const { name, run } of storeContract) test(name, () => run(myEmptyStore()))
 */
export const storeContract: readonly StoreContractCase[] = [
  writingCases,
  journalCases,
  readingCases,
  branchingCases,
  managingCases,
  listingCases,
  ifOffered("prune", pruningCases),
]
  .flatMap((cases) => Object.entries(cases))
  .map(([name, check]) => ({
    name,
    async run(store) {
      const sessions: Session[] = []
      const open = async (): Promise<Session> => {
        const session = await openSession(store)
        sessions.push(session)
        return session
      }
      try {
        await check(await open(), open)
      } finally {
        for (const session of sessions) await session.close()
      }
    },
  }))
