// What a read-only store says of a projection that lacks part of its log, since it may not finish it.
import type { ThreadId } from "../../protocol/ids.ts"
import type { Import } from "../contract.ts"
import type { Backend } from "./backend.ts"

/** Thrown by a read of such a thread. */
export class ProjectionLags extends Error {}

export interface LaggingThread extends Omit<Import, "records"> {
  id: ThreadId
  /** Differs whenever the thread's log does. */
  logStamp: string
}

export interface DatabaseBackend extends Backend {
  /** All such threads, or only the one that is named. */
  lagging(threadId?: ThreadId): LaggingThread[] | Promise<LaggingThread[]>
}
