// Nothing is told before it is stored, and a write that fails harms nothing that was stored before.
import { ANSWERS, INTERRUPTED, model, reply, stay, STARTS, to, type Model } from "../notation.ts"
import type { ThreadKind } from "../simulation.ts"
import { afterwards } from "./common.ts"

const WRITING = { status: "active", awaits: "store" } as const

export const slowStore = (kind: ThreadKind): Model =>
  model("a slow store", {
    started: { status: "idle", on: { send: to("running", ...STARTS), holdWrites: to("slowAtRest") } },
    slowAtRest: { status: "idle", on: { send: reply("pending", to("starting")) } },
    starting: {
      ...WRITING,
      on: { release: to("running", ...STARTS), interrupt: reply("pending", to("startingInterrupted")) },
    },
    startingInterrupted: { ...WRITING, on: { release: to("idle", ...STARTS, INTERRUPTED) } },
    running: { status: "active", awaits: "model", on: { holdWrites: to("slow") } },
    slow: {
      status: "active",
      awaits: "model",
      on: {
        respond: to("answering"),
        callHeedful: to("calling"),
        askApproval: to("asking"),
        interrupt: reply("pending", to("ending")),
      },
    },
    answering: { ...WRITING, on: { release: to("idle", ...ANSWERS) } },
    // A tool begins only once it is stored that it has.
    calling: { ...WRITING, on: { release: to("working") } },
    working: { status: "active", awaits: "work", on: {} },
    asking: { ...WRITING, on: { release: to("waiting", "waiter opened") } },
    waiting: { status: "active waitingOnApproval", waiter: "approval", on: {} },
    ending: {
      ...WRITING,
      on: {
        release: to("idle", INTERRUPTED),
        waitGrace: reply("pending"),
        send: reply("pending", to("endingThenSent")),
      },
    },
    endingThenSent: { ...WRITING, on: { release: to("nextTurn", INTERRUPTED, ...STARTS) } },
    ...afterwards(kind),
  })

export const failingStore = (kind: ThreadKind): Model =>
  model("a failing store", {
    started: { status: "idle", on: { send: to("running", ...STARTS), failCommit: to("failsAtRest") } },
    failsAtRest: {
      status: "idle",
      on: { send: reply("StoreFailed", to("idle")), configure: reply("StoreFailed", to("idle")) },
    },
    running: { status: "active", awaits: "model", on: { failCommit: to("failsOnce"), fillDisk: to("diskFull") } },
    failsOnce: {
      status: "active",
      awaits: "model",
      on: {
        // The answer shares its commit with the turn's end.
        respond: to("mended"),
        callHeedful: to("failed", "turn failed"),
        askApproval: to("failed", "turn failed"),
        steer: reply("StoreFailed", to("nextTurn")),
        queue: reply("StoreFailed", to("nextTurn")),
        configure: reply("StoreFailed", to("nextTurn")),
      },
    },
    diskFull: {
      status: "active",
      awaits: "model",
      on: { respond: to("owing"), interrupt: reply("StoreFailed", to("owing")) },
    },
    // The turn is over, and its end is offered to the store until that takes it.
    owing: {
      status: "systemError",
      on: {
        waitGrace: stay(),
        send: reply("StoreFailed"),
        interrupt: reply("StoreFailed"),
        close: reply("StoreFailed"),
        restart: to("lost"),
        mendStore: to("mended"),
      },
    },
    lost: { status: "notLoaded", on: { resume: to("idle", INTERRUPTED) } },
    mended: {
      status: "systemError",
      on: {
        waitGrace: to("failed", "turn failed"),
        send: to("nextTurn", "turn failed", ...STARTS),
        close: to("closed", "turn failed"),
        restart: to("unloaded", "turn failed"),
      },
    },
    ...afterwards(kind),
  })
