// The machines' timers. XState's own scheduler looks at every timer whenever any actor stops, and each idle thread has one.
import type { AnyActorRef } from "xstate"
import type { Clock } from "./clock.ts"

type System = AnyActorRef["system"]

export function schedulerOf(clock: Clock): System["scheduler"] {
  const timers = new WeakMap<AnyActorRef, Map<string | undefined, unknown>>()
  const cancel = (source: AnyActorRef, id: string | undefined): void => {
    const own = timers.get(source)
    if (!own?.has(id)) return
    clock.clearTimeout(own.get(id))
    own.delete(id)
  }
  return {
    schedule(source, target, event, delayMs, id) {
      cancel(source, id)
      const own = timers.get(source) ?? new Map<string | undefined, unknown>()
      const fire = (): void => {
        own.delete(id)
        target.send(event)
      }
      timers.set(source, own.set(id, clock.setTimeout(fire, delayMs)))
    },
    cancel,
    cancelAll(source) {
      for (const id of timers.get(source)?.keys() ?? []) cancel(source, id)
    },
  }
}
