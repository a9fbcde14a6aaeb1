// Compaction changes only what the model is given, a rewind changes the history too, and both outlast the thread's
// time in memory.
import { ANSWERS, INTERRUPTED, model, reply, stay, STARTS, to, type Model, type Steps } from "../notation.ts"
import type { ThreadKind } from "../simulation.ts"
import { afterwards } from "./common.ts"

export function history(kind: ThreadKind): Model {
  const isStored = kind !== "ephemeral"
  const unlessEphemeral = (tag: string): string => (isStored ? tag : "ThreadEphemeral")
  const goesOn: Steps = {
    send: to("nextTurn", ...STARTS),
    close: to("closed"),
    waitIdle: isStored ? to("unloaded") : stay(),
    restart: to("unloaded"),
  }
  const rewind = isStored ? to("rewound", "rewound") : reply("ThreadEphemeral")
  return model("history", {
    started: {
      status: "idle",
      on: { ...goesOn, send: to("first", ...STARTS), rewind: reply(unlessEphemeral("ThreadNotMaterialized")) },
    },
    first: {
      status: "active",
      awaits: "model",
      on: {
        respond: to("oneTurn", ...ANSWERS),
        rewind: reply(unlessEphemeral("ThreadBusy")),
        compact: to("compacting", INTERRUPTED, "turn started"),
      },
    },
    oneTurn: {
      status: "idle",
      on: { ...goesOn, send: to("second", ...STARTS), compact: to("compacting", "turn started"), rewind },
    },
    second: { status: "active", awaits: "model", on: { interrupt: to("twoTurns", INTERRUPTED) } },
    twoTurns: {
      status: "idle",
      on: {
        rewind: isStored ? to("rewoundToOne", "rewound") : rewind,
        ...(isStored && { failCommit: to("failsOnce") }),
      },
    },
    compacting: {
      status: "active",
      awaits: "model",
      on: {
        respond: to("compacted", "contextCompaction", "turn completed"),
        failModel: to("failed", "turn failed"),
        send: reply("TurnNotSteerable"),
        interrupt: to("idle", INTERRUPTED),
        replace: to("nextTurn", INTERRUPTED, ...STARTS),
      },
    },
    compacted: { status: "idle", on: { ...goesOn, rewind } },
    failsOnce: { status: "idle", on: { rewind: reply("StoreFailed", to("idle")) } },
    rewound: { status: "idle", on: goesOn },
    rewoundToOne: { status: "idle", on: goesOn },
    ...afterwards(kind),
  })
}
