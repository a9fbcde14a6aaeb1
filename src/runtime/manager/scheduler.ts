// The machines' timers. XState's own scheduler looks at every timer whenever any actor stops, and each idle thread has one.
import type { AnyActorRef } from "xstate"
import type { Clock } from "../../time/clock.ts"

type System = AnyActorRef["system"]

export function schedulerOf(clock: Clock): System["scheduler"] {
  const timers = new WeakMap<AnyActorRef, Map<string, unknown>>()
  let unnamed = 0
  const cancel = (source: AnyActorRef, id: string): void => {
    const own = timers.get(source)
    if (!own?.has(id)) return
    clock.clearTimeout(own.get(id))
    own.delete(id)
  }
  return {
    schedule(source, target, event, delayMs, id = `unnamed ${unnamed++}`) {
      cancel(source, id)
      const own = timers.get(source) ?? new Map<string, unknown>()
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
