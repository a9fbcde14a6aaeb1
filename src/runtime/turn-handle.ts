// A handle on one turn. It reads the journal and loads no thread, so it works whichever process runs the turn.
import { liveTurnId } from "../history/status.ts"
import { sequenceOf } from "../protocol/cursor.ts"
import { InvalidOutput, messageOf, RuntimeClosed, ThreadNotFound, TurnNotFound } from "../protocol/errors.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { ThreadEvent } from "../protocol/thread-event.ts"
import type { ThreadItem } from "../protocol/thread-item.ts"
import type { Turn } from "../protocol/thread.ts"
import { NO_USAGE, tallyOf } from "../tasks/journal.ts"
import { endedTurn } from "../tasks/turn-records.ts"
import type { Shape } from "../tools/schema.ts"
import type { TurnHandle, TurnResult, WaitOptions } from "./api.ts"
import { sessionOf, type Core } from "./core.ts"
import { cursorAt } from "./cursors.ts"
import { followThread, subscription, type CaughtUp } from "./follow.ts"
import { itemsOfTurn } from "./history-pages.ts"
import type { Mailbox } from "./mailbox.ts"
import { statusFacts } from "./status.ts"
import { run } from "./stores.ts"

type Completed = Extract<ThreadEvent, { type: "turn.completed" }>

export function turnHandle<Output>(
  core: Core,
  threadId: ThreadId,
  id: TurnId,
  shape?: Shape<Output>,
): TurnHandle<Output> {
  const events = ({ signal }: WaitOptions = {}): AsyncIterableIterator<ThreadEvent> => {
    core.assertReadable()
    return core.placement.host.turnEvents(threadId, id, signal)
  }
  return {
    id,
    threadId,
    events,
    async result(options) {
      const items = new Map<string, ThreadItem>()
      let end: Completed | undefined
      for await (const event of events(options)) {
        if (event.type === "item.completed") items.set(event.item.id, event.item)
        else if (event.type === "turn.completed") end = event
      }
      if (!end) throw new RuntimeClosed()
      const turn: Turn =
        end.turn.itemsView === "full" ? end.turn : { ...end.turn, items: [...items.values()], itemsView: "full" }
      const text = turn.items.findLast((item) => item.type === "agentMessage")?.text ?? null
      const result: TurnResult<Output> = { ...turn, text, usage: end.usage }
      if (end.output !== undefined) return { ...result, output: end.output as Output }
      return shape && turn.status === "completed" ? { ...result, output: await outputOf(shape, text ?? "") } : result
    },
  }
}

async function outputOf<Output>(shape: Shape<Output>, text: string): Promise<Output> {
  let value: unknown
  try {
    value = JSON.parse(text)
  } catch (cause) {
    throw new InvalidOutput({ text, problem: messageOf(cause) })
  }
  const checked = await shape.check(value)
  if ("problem" in checked) throw new InvalidOutput({ text, problem: checked.problem })
  return checked.value
}

export function turnEvents(
  core: Core,
  threadId: ThreadId,
  turnId: TurnId,
  signal?: AbortSignal,
): AsyncIterableIterator<ThreadEvent> {
  return subscription(core, threadId, signal, (mailbox) => followTurn(core, threadId, turnId, mailbox))
}

async function* followTurn(
  core: Core,
  threadId: ThreadId,
  turnId: TurnId,
  mailbox: Mailbox,
): AsyncGenerator<ThreadEvent, void> {
  const { after, hasEvents } = await beginningOf(core, threadId, turnId)
  const endWithoutEvent = endWatcher(core, threadId, turnId, mailbox, hasEvents)

  for await (const next of followThread(core, threadId, mailbox, after)) {
    const event = next.type === "caughtUp" ? await endWithoutEvent(next) : next
    if (event?.turnId !== turnId) continue
    yield event
    if (event.type === "turn.completed") return
  }
  if (mailbox.end?.error) throw mailbox.end.error
}

/** The sequence before the turn's first event, or else where its events would begin. */
async function beginningOf(
  core: Core,
  threadId: ThreadId,
  turnId: TurnId,
): Promise<{ after: number; hasEvents: boolean }> {
  const latest = core.hub.latestStart(threadId)
  if (latest?.turnId === turnId) return { after: latest.after, hasEvents: true }
  const store = core.stores.of(threadId)
  const { lastSequence } = await run(store.activity(threadId))
  const [first] = await run(store.events(threadId, { after: 0, limit: 1, turnId }))
  return { after: first ? sequenceOf(threadId, first.cursor) - 1 : lastSequence, hasEvents: first !== undefined }
}

/** Finds the end of a turn that has no event for it: a crash cut it off, the store refused it, or Codex ran it. */
function endWatcher(
  core: Core,
  threadId: ThreadId,
  turnId: TurnId,
  mailbox: Mailbox,
  hasEvents: boolean,
): (caughtUp: CaughtUp) => Promise<Completed | undefined> {
  // Another process can die without a trace in the store. Anything else that ends a turn is news.
  let isHeldElsewhere = false
  return async ({ sequence, hadNews }) => {
    const completed = async (turn: Turn, usage = NO_USAGE): Promise<Completed> => {
      const cursor = await run(cursorAt(core.stores.of(threadId), threadId, sequence))
      return { type: "turn.completed", threadId, turnId, turn, usage, cursor }
    }
    const loaded = core.supervisor.context(threadId)
    if (loaded?.turn?.plan.context.turnId === turnId || !(hadNews || isHeldElsewhere)) return undefined
    if (loaded?.owedEnd?.turnId === turnId) {
      const { entries } = sessionOf(core, threadId)
      return completed(endedTurn(entries, loaded.owedEnd), tallyOf(entries).usage)
    }
    const facts = await statusFacts(core, threadId)
    isHeldElsewhere = facts.holder === "other"
    if (liveTurnId(facts) === turnId || facts.queuedTurnIds.includes(turnId)) return undefined
    if (facts.lastSequence > sequence) {
      if (!core.sessions.get(threadId)?.isTelling) mailbox.nudge(true)
      return undefined
    }
    const turn = await storedTurn(core, threadId, turnId)
    return completed(hasEvents ? { ...turn, items: [], itemsView: "notLoaded" } : turn)
  }
}

async function storedTurn(core: Core, threadId: ThreadId, turnId: TurnId): Promise<Turn> {
  const store = core.stores.of(threadId)
  const turn = await run(store.turn(threadId, turnId, "notLoaded")).catch((error: unknown) => {
    if (!(error instanceof ThreadNotFound)) throw error
  })
  if (!turn) throw new TurnNotFound({ threadId, turnId })
  const status = turn.status === "inProgress" ? "interrupted" : turn.status
  return { ...turn, status, items: await itemsOfTurn(store, threadId, turnId), itemsView: "full" }
}
