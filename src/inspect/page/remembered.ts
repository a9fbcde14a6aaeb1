// What the tab remembers through navigation and a reload: the operator's name, and messages that are not yet accepted.
import { createStore } from "@xstate/store"
import { createJSONStorage, persist } from "@xstate/store/persist"
import { useSyncExternalStore } from "react"

export interface Draft {
  text: string
  /** The message that has left the box. It keeps its key until it is accepted, so however often it goes it counts once. */
  outgoing?: { text: string; key: string }
}

interface Remembered {
  name: string
  /** By thread, or `new`. */
  drafts: Record<string, Draft | undefined>
}

export const remembered = createStore({
  context: { name: "", drafts: {} } as Remembered,
  on: {
    named: (context, { name }: { name: string }) => ({ ...context, name }),
    drafted: (context, { box, change }: { box: string; change: Partial<Draft> }) => ({
      ...context,
      drafts: { ...context.drafts, [box]: { text: "", ...context.drafts[box], ...change } },
    }),
  },
}).with(persist({ name: "threadloom", storage: createJSONStorage(() => sessionStorage) }))

function subscribe(changed: () => void): () => void {
  const subscription = remembered.subscribe(changed)
  return () => subscription.unsubscribe()
}

export const useRemembered = <Part>(pick: (context: Remembered) => Part): Part =>
  useSyncExternalStore(subscribe, () => pick(remembered.getSnapshot().context))
