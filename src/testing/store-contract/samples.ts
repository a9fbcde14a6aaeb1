// Small logs and journal entries for the cases to store.
import * as Stream from "effect/Stream"
import { newId, newThreadId, newWaiterId, type ThreadId, type TurnId } from "../../protocol/ids.ts"
import { ORIGINATOR, type RolloutRecord, type SessionMeta } from "../../protocol/rollout.ts"
import type { DurableEventBody } from "../../protocol/thread-event.ts"
import type { HistoryMode, Metadata } from "../../protocol/thread.ts"
import type { Resolution, Waiter } from "../../protocol/waiter.ts"
import type { Draft, Import, JournalChanges, KeyUse, ListQuery, Signal } from "../../store/contract.ts"
import { allPages, type Cases, type Session } from "./session.ts"

const EPOCH_SECONDS = 1_767_323_045

export const timeAt = (second: number): string => new Date((EPOCH_SECONDS + second) * 1000).toISOString()

export const turnId = (text: string): TurnId => text as TurnId

export const header = (fields: Partial<SessionMeta> = {}): SessionMeta => ({
  id: newThreadId(),
  timestamp: timeAt(0),
  cwd: "/workspace",
  originator: "contract",
  cli_version: "0.150.0",
  source: "cli",
  model_provider: "openai",
  history_mode: "paginated",
  ...fields,
})

export const record = (type: string, payload: unknown, second = 0): RolloutRecord => ({
  timestamp: timeAt(second),
  type,
  payload,
})

export const headerRecord = (meta: SessionMeta): RolloutRecord => ({
  ...record("session_meta", meta),
  timestamp: meta.timestamp,
})

export interface TurnSample {
  question?: string
  answer?: string
  second?: number
}

/** A whole turn: a question and its answer. */
export function turnRecords(meta: SessionMeta, id: string, sample: TurnSample = {}): RolloutRecord[] {
  const { question = `question ${id}`, answer = `answer ${id}`, second = 0 } = sample
  const event = (payload: object): RolloutRecord => record("event_msg", payload, second)
  const item = (value: object): RolloutRecord =>
    event({ type: "item_completed", thread_id: meta.id, turn_id: id, item: value, completed_at_ms: 0 })
  const message = (role: string, type: string, text: string): RolloutRecord =>
    record("response_item", { type: "message", role, content: [{ type, text }] }, second)
  const paginated = meta.history_mode === "paginated"
  return [
    event({ type: "task_started", turn_id: id, started_at: EPOCH_SECONDS + second, model_context_window: null }),
    message("user", "input_text", question),
    paginated
      ? item({ type: "UserMessage", id: `${id}-q`, content: [{ type: "text", text: question, text_elements: [] }] })
      : event({ type: "user_message", message: question }),
    paginated
      ? item({ type: "AgentMessage", id: `${id}-a`, content: [{ type: "Text", text: answer }] })
      : event({ type: "agent_message", message: answer }),
    message("assistant", "output_text", answer),
    event({ type: "task_complete", turn_id: id, last_agent_message: answer, completed_at: EPOCH_SECONDS + second }),
  ]
}

export const logOf = (meta: SessionMeta, ...turns: string[]): RolloutRecord[] => [
  headerRecord(meta),
  ...turns.flatMap((id) => turnRecords(meta, id)),
]

/** As a store gives a log back: numbered if it is paginated. */
export const asStored = (meta: SessionMeta, records: readonly RolloutRecord[]): RolloutRecord[] =>
  records.map((each, ordinal) => (meta.history_mode === "paginated" ? { ...each, ordinal } : each))

export const draftOf = (meta: SessionMeta, fields: Partial<Draft> = {}): Draft => ({
  header: meta,
  metadata: {},
  entries: {},
  ...fields,
})

export const importOf = (records: readonly RolloutRecord[], fields: Partial<Import> = {}): Import => ({
  records: Stream.fromIterable(records),
  name: null,
  archived: false,
  metadata: {},
  ...fields,
})

export const keyUse = (key: string, result = "first"): KeyUse => ({ key, fingerprint: `of ${result}`, result })

export const waiterOf = (threadId: ThreadId, fields: Partial<Waiter> = {}): Waiter =>
  ({
    kind: "userInput",
    questions: [],
    id: newWaiterId(),
    threadId,
    turnId: turnId("t1"),
    callId: null,
    createdAtMs: 1000,
    deadlineAtMs: null,
    durable: true,
    ...fields,
  }) as Waiter

export const signalOf = (fields: Partial<Signal> = {}): Signal => ({
  id: newId(),
  topic: "parcel",
  turnId: null,
  atMs: 2000,
  payload: {},
  ...fields,
})

export const opened = (waiter: Waiter): DurableEventBody => ({ type: "waiter.opened", turnId: waiter.turnId, waiter })

export const note = (diff: string, turn = "t1"): DurableEventBody => ({
  type: "diff.updated",
  turnId: turnId(turn),
  diff,
})

export const answeredBy = (by: string): Resolution => ({
  status: "answered",
  answer: { answers: {} },
  by,
  reason: null,
  atMs: 2000,
})

export const TURN_ENDED: Resolution = { status: "cancelled", cause: "turnEnded", atMs: 3000 }

export const OPEN_TURN = { id: turnId("t1"), continues: false }

/** A thread that a session holds. */
export interface Held {
  id: ThreadId
  meta: SessionMeta
  epoch: number
  append(records: readonly RolloutRecord[], journal?: JournalChanges): ReturnType<Session["commit"]>
  change(journal: JournalChanges): ReturnType<Session["commit"]>
}

export function held(store: Session, meta: SessionMeta, epoch: number): Held {
  const append: Held["append"] = (records, journal = {}) => store.commit(meta.id, epoch, { records, journal })
  return { id: meta.id, meta, epoch, append, change: (journal) => append([], journal) }
}

export async function newDraft(store: Session, meta = header(), fields: Partial<Draft> = {}): Promise<Held> {
  const created = await store.create(draftOf(meta, fields))
  if (!("lease" in created)) throw new Error("no thread was created")
  return held(store, meta, created.lease.epoch)
}

export async function newThread(
  store: Session,
  meta = header(),
  turns = ["t1"],
  metadata: Metadata = {},
): Promise<Held> {
  const thread = await newDraft(store, meta, { metadata })
  await thread.append(logOf(meta, ...turns))
  return thread
}

export async function newFork(store: Session, source: Held, through?: string): Promise<Held> {
  const meta = header({ originator: ORIGINATOR, forked_from_id: source.id, history_mode: source.meta.history_mode })
  const created = await store.fork(source.id, draftOf(meta), through === undefined ? undefined : turnId(through))
  if (!("lease" in created)) throw new Error("no fork was created")
  return held(store, meta, created.lease.epoch)
}

export const LIST: ListQuery = { limit: 100, direction: "asc", sortKey: "createdAt", archived: false }

export const listedIds = async (store: Session, query: Partial<ListQuery> = {}): Promise<string[]> =>
  (await allPages((cursor) => store.list({ ...LIST, ...query, cursor }))).map(({ id }) => id)

export const foundIds = async (store: Session, text: string, query: Partial<ListQuery> = {}): Promise<string[]> =>
  (await allPages((cursor) => store.search(text, { ...LIST, ...query, cursor }))).map(({ thread }) => thread.id)

export async function turnIds(store: Session, threadId: ThreadId): Promise<string[]> {
  const query = { limit: 100, direction: "asc", itemsView: "notLoaded" } as const
  return (await allPages((cursor) => store.turns(threadId, { ...query, cursor }))).map(({ id }) => id)
}

/** The same cases once for each history mode. */
export const inBothModes = (casesOf: (history_mode: HistoryMode) => Cases): Cases =>
  Object.fromEntries(
    (["paginated", "legacy"] as const).flatMap((mode) =>
      Object.entries(casesOf(mode)).map(([name, run]) => [`${name} (${mode})`, run]),
    ),
  )
