// Starting, sending, steering, queueing, interrupting, replacing and closing.
import { ANSWERS, INTERRUPTED, model, reply, stay, STARTS, to, type Model, type Steps } from "../notation.ts"
import type { ThreadKind } from "../simulation.ts"
import { unloadedStatus } from "./common.ts"

const atRest: Steps = {
  send: to("running", ...STARTS),
  queue: to("running", ...STARTS),
  replace: to("running", ...STARTS),
  steer: reply("NoActiveTurn"),
  interrupt: reply("noTurn"),
  configure: stay("configured"),
  resume: reply("sameHandle"),
  close: to("closed"),
}

export const turns = (kind: ThreadKind): Model =>
  model("turns", {
    started: { status: "idle", on: atRest },
    running: {
      status: "active",
      awaits: "model",
      on: {
        respond: to("idle", ...ANSWERS),
        failModel: to("failed", "turn failed"),
        send: to("steered"),
        steer: to("steered"),
        queue: to("queued"),
        sendIfIdle: reply("ThreadBusy"),
        configure: stay("configured"),
        resume: reply("sameHandle"),
        waitIdle: stay(),
        interrupt: to("idle", INTERRUPTED),
        replace: stay(INTERRUPTED, ...STARTS),
        close: to("closed", INTERRUPTED),
      },
    },
    // The model has yet to see the message. However the turn ends, the message is in it.
    steered: {
      status: "active",
      awaits: "model",
      on: {
        respond: to("running", "agent", "user"),
        failModel: to("failed", "user", "turn failed"),
        interrupt: to("idle", "user", INTERRUPTED),
        replace: to("running", "user", INTERRUPTED, ...STARTS),
        close: to("closed", "user", INTERRUPTED),
      },
    },
    queued: {
      status: "active",
      awaits: "model",
      on: {
        respond: to("running", ...ANSWERS, ...STARTS),
        failModel: to("running", "turn failed", ...STARTS),
        interrupt: to("running", INTERRUPTED, ...STARTS),
        replace: stay(INTERRUPTED, ...STARTS),
        close: to("closed", INTERRUPTED, ...STARTS, INTERRUPTED),
      },
    },
    idle: { status: "idle", on: { ...atRest, sendKeyed: to("runningKeyed", ...STARTS) } },
    failed: { status: "systemError", on: atRest },
    runningKeyed: {
      status: "active",
      awaits: "model",
      on: { sendKeyed: stay(), respond: to("idleKeyed", ...ANSWERS) },
    },
    idleKeyed: { status: "idle", on: { sendKeyed: stay() } },
    closed: {
      status: unloadedStatus(kind),
      on: {
        send: reply("ThreadClosed"),
        interrupt: reply("noTurn"),
        close: stay(),
        resume: kind === "ephemeral" ? reply("ThreadNotFound") : to("idle"),
      },
    },
  })
