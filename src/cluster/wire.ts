// What nodes say to each other. Payloads travel as JSON text, which keeps any string as it is.
import * as ClusterSchema from "effect/cluster/ClusterSchema"
import * as Entity from "effect/cluster/Entity"
import * as Rpc from "effect/rpc/Rpc"
import * as Schema from "effect/Schema"
import * as errors from "../protocol/errors.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { Receipt, TurnSubmission } from "../protocol/op.ts"
import type { HostCalls } from "../runtime/manager/thread-host.ts"
import type { ThreadOverlay } from "../runtime/reads/status.ts"

/** What a thread's owner can be asked. */
export interface OwnerCalls extends HostCalls {
  overlay(threadId: ThreadId): Promise<ThreadOverlay>
  /** Submits a turn that is to take the place of `turnId`. */
  replace(threadId: ThreadId, submission: Omit<TurnSubmission, "id">, turnId: TurnId): Promise<Receipt>
}

export type Method = keyof OwnerCalls
export type Call = { [M in Method]: { method: M; args: Parameters<OwnerCalls[M]> } }[Method]

export interface Following {
  threadId: ThreadId
  /** Only this turn's events, from its start. */
  turnId?: TurnId
  after?: string
}

/** The first element of every stream. A second one shows that the cluster has started the stream again. */
export const OPENED = ""

const json = { payload: { json: Schema.String }, success: Schema.String, error: Schema.String }

/** Hosts the threads of one agent tree, and has the id of its root. */
export const Tree = Entity.make("Tree", [
  Rpc.make("Call", json),
  Rpc.make("Follow", { ...json, stream: true }).annotate(ClusterSchema.InterruptOnTermination, true),
  // Open for as long as the tree has a loaded thread, since only an open request keeps an entity from being evicted.
  Rpc.make("Stay").annotate(ClusterSchema.InterruptOnTermination, true),
])

/** There is one on each shard, and so between them they see every thread. */
export const ShardEvents = Entity.make("ShardEvents", [
  Rpc.make("Loaded", { success: Schema.String, error: Schema.String }),
  Rpc.make("Watch", { success: Schema.String, error: Schema.String, stream: true }).annotate(
    ClusterSchema.InterruptOnTermination,
    true,
  ),
])

export const encodeValue = (value: unknown): string => JSON.stringify({ value })
export const decodeValue = <Value>(text: string): Value => (JSON.parse(text) as { value: Value }).value

export function encodeError(error: unknown): string {
  if (!(error instanceof Error && "_tag" in error)) return JSON.stringify({ message: errors.messageOf(error) })
  const cause = error.cause === undefined ? undefined : errors.messageOf(error.cause)
  return JSON.stringify({ ...Object.fromEntries(Object.entries(error)), cause })
}

/** An error of ours comes back as its own class. */
export function decodeError(text: string): Error {
  const { _tag = "", ...facts } = JSON.parse(text) as { _tag?: string; message?: string }
  const Class = (errors as object as Partial<Record<string, new (facts: object) => Error>>)[_tag]
  return Class ? new Class(facts) : new Error(facts.message ?? text)
}
