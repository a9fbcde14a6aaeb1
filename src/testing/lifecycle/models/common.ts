// States that several models end in.
import { ANSWERS, reply, stay, STARTS, to, type States } from "../notation.ts"
import type { ThreadKind } from "../simulation.ts"

/** An ephemeral thread ends with its handle or its runtime. */
export const unloadedStatus = (kind: ThreadKind): "gone" | "notLoaded" => (kind === "ephemeral" ? "gone" : "notLoaded")

/** Whatever a model has put the thread through, it then takes another turn. */
export const afterwards = (kind: ThreadKind): States => ({
  idle: { status: "idle", on: { send: to("nextTurn", ...STARTS) } },
  failed: { status: "systemError", on: { send: to("nextTurn", ...STARTS) } },
  nextTurn: { status: "active", awaits: "model", on: { respond: to("idle", ...ANSWERS) } },
  closed: {
    status: unloadedStatus(kind),
    on: { resume: kind === "ephemeral" ? reply("ThreadNotFound") : to("idle") },
  },
  unloaded: {
    status: unloadedStatus(kind),
    on: { send: kind === "ephemeral" ? reply("ThreadNotFound") : to("nextTurn", ...STARTS), waitGrace: stay() },
  },
})
