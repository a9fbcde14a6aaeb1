// Puts a runtime together.
import { setImmediate } from "node:timers/promises"
import * as z from "zod"
import { RuntimeClosed } from "../protocol/errors.ts"
import { newThreadId, parseThreadId, type TurnId } from "../protocol/ids.ts"
import { parse } from "../protocol/parse.ts"
import type { Store } from "../store/contract.ts"
import { memoryStore } from "../store/memory-store.ts"
import { reportThreads, type ThreadCounts } from "../telemetry/gauges.ts"
import { logEvent } from "../telemetry/log.ts"
import { shapeOf } from "../tools/schema.ts"
import { answer, listWaiters } from "./answers.ts"
import type { EventsOptions, Runtime, RuntimeOptions, WaitOptions } from "./api.ts"
import { KeepAlive, systemClock, type Clock } from "./clock.ts"
import { configOf } from "./config.ts"
import { rethrow, type Core } from "./core.ts"
import { standalone, type Placement } from "./host.ts"
import { rename } from "./housekeeping.ts"
import { Hub } from "./hub.ts"
import { parseFork, parseStart } from "./new-thread.ts"
import { Patrol } from "./patrol.ts"
import * as reads from "./reads.ts"
import { Label } from "./shapes.ts"
import { Slots } from "./slots.ts"
import { sse } from "./sse.ts"
import { run, Stores } from "./stores.ts"
import { Supervisor } from "./supervisor.ts"
import { handleOf } from "./thread-handle.ts"
import { turnHandle } from "./turn-handle.ts"
import { upkeep } from "./upkeep.ts"
import { Watch } from "./watch.ts"
import { wire } from "./wiring.ts"

const AllEvents = z.strictObject({ signal: z.instanceof(AbortSignal).optional() })
const ThreadEvents = AllEvents.extend({ after: z.string().nullish() })
const Close = z.strictObject({ drainMs: z.union([z.int().nonnegative(), z.literal(Infinity)]).default(3000) })

/** @internal What a simulation or a cluster replaces. */
export interface Surroundings {
  clock: Clock
  /** For ephemeral threads. */
  scratch: Store
  /** Default: every thread runs here. */
  place?: (core: Core) => Promise<Placement>
}

export const openRuntime = (options: RuntimeOptions): Promise<Runtime> =>
  openRuntimeIn({ clock: systemClock, scratch: memoryStore() }, options)

/** @internal */
export async function openRuntimeIn(surroundings: Surroundings, options: RuntimeOptions): Promise<Runtime> {
  const { clock, scratch, place = async (core) => standalone(core) } = surroundings
  const config = configOf(options)
  const stores = await Stores.open(config.store, scratch)
  const hub = new Hub((event) => logEvent(config.log, event))
  const keepAlive = new KeepAlive()
  let closing: Promise<void> | undefined
  let isDrained = false
  let placement: Placement

  const core: Core = {
    config,
    clock,
    stores,
    hub,
    keepAlive,
    supervisor: new Supervisor(keepAlive),
    get placement() {
      return placement
    },
    watch: new Watch((threadId, status) => hub.show(threadId, { type: "status.changed", turnId: null, status })),
    sessions: new Map(),
    handles: new Map(),
    unreleased: new Map(),
    runningSlots: new Slots(config.maxRunning),
    isClosing: () => closing !== undefined,
    assertOpen() {
      if (closing) throw new RuntimeClosed()
    },
    assertReadable() {
      if (isDrained) throw new RuntimeClosed()
    },
  }
  core.supervisor.start(wire(core), config, clock)
  placement = await place(core).catch(async (error: unknown) => {
    keepAlive.close()
    await stores.close()
    throw error
  })
  const patrol = new Patrol(core)
  await patrol.start()
  const stopGauges = reportThreads(() => countThreads(core))

  async function shutDown(drainMs: number): Promise<void> {
    try {
      await core.supervisor.close(drainMs)
      await patrol.stop()
      // Subscribers read the last ends, and what they were behind by, before the store goes.
      await setImmediate()
    } finally {
      isDrained = true
      stopGauges()
      hub.close(new RuntimeClosed())
      await placement.close()
      keepAlive.close()
      await stores.close()
    }
  }
  const close: Runtime["close"] = async (options = {}) => {
    const { drainMs } = parse(Close, options, "")
    return (closing ??= shutDown(drainMs))
  }
  return { ...operations(core), close, [Symbol.asyncDispose]: () => close() }
}

async function countThreads({ sessions, supervisor, stores, config }: Core): Promise<ThreadCounts> {
  const here = { loaded: sessions.size, running: supervisor.countRunning() }
  try {
    return { ...here, parked: await stores.countParked() }
  } catch (error) {
    config.report(error, null)
    return here
  }
}

function operations(core: Core): Omit<Runtime, "close" | typeof Symbol.asyncDispose> {
  const guarded =
    (check: () => void) =>
    <Args extends unknown[], Result>(work: (...args: Args) => Promise<Result>) =>
    async (...args: Args): Promise<Result> => {
      check()
      return work(...args).catch((error: unknown) => rethrow(core, error))
    }
  const writing = guarded(() => core.assertOpen())
  const reading = guarded(() => core.assertReadable())
  const { host } = core.placement
  const ending = (how: "archive" | "delete") =>
    writing(async (id: string) => {
      const threadId = parseThreadId(id)
      await host[how](threadId)
      core.handles.delete(threadId)
    })

  async function* history(id: string, options = {}): AsyncGenerator<unknown[]> {
    core.assertReadable()
    try {
      yield* reads.history(core, parseThreadId(id), options)
    } catch (error) {
      rethrow(core, error)
    }
  }

  return {
    start: writing(async (options = {}) => handleOf(core, await host.start(newThreadId(), parseStart(options)))),
    fork: writing(async (id, options = {}) =>
      handleOf(core, await host.fork(newThreadId(), parseFork(parseThreadId(id), options))),
    ),
    resume: writing(async (id) => {
      const threadId = parseThreadId(id)
      await host.resume(threadId)
      return handleOf(core, threadId)
    }),
    turn(id, turnId, { output } = {}) {
      const shape = output && shapeOf(output, "output")
      return turnHandle(core, parseThreadId(id), parse(Label, turnId, "turnId") as TurnId, shape)
    },

    read: reading((id, options = {}) => reads.read(core, parseThreadId(id), options)),
    history: history as Runtime["history"],
    turns: reading((id, options = {}) => reads.turns(core, parseThreadId(id), options)),
    items: reading((id, options = {}) => reads.items(core, parseThreadId(id), options)),
    list: reading((options = {}) => reads.list(core, options)),
    search: reading((text, options = {}) => reads.search(core, text, options)),
    loaded: reading(() => host.loaded()),

    events(...args: [string, EventsOptions?] | [WaitOptions?]) {
      core.assertReadable()
      const [first, options = {}] = args
      // A thread's id that went missing must not turn into the events of all threads.
      if (args.length > 1 || (args.length === 1 && (typeof first !== "object" || first === null))) {
        return host.threadEvents(parseThreadId(first), parse(ThreadEvents, options, ""))
      }
      return host.allEvents(parse(AllEvents, first ?? {}, "").signal)
    },
    sse: reading((id, request) => sse(core, parseThreadId(id), request ?? {})),

    waiters: reading((options = {}) => listWaiters(core, options)),
    answer: reading((waiterId, given, options = {}) => answer(core, waiterId, given, options)),

    rename: writing((id, name) => rename(core, parseThreadId(id), name)),
    archive: ending("archive"),
    unarchive: writing((id) => run(core.stores.main.unarchive(parseThreadId(id)))),
    delete: ending("delete"),
    ...upkeep(core),
  }
}
