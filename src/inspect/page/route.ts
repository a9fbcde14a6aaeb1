// The address after #: the name of a pane, or a thread's id. After that may come a turn's id and an item's, to be shown.
import { useSyncExternalStore } from "react"

export interface Place {
  turnId: string
  itemId: string | null
}

export function hrefOf(threadId: string, { turnId, itemId }: { turnId?: string; itemId?: string } = {}): string {
  const place = turnId && new URLSearchParams({ turn: turnId, ...(itemId && { item: itemId }) })
  return `#${encodeURIComponent(threadId)}${place ? `?${place.toString()}` : ""}`
}

function watchHash(changed: () => void): () => void {
  addEventListener("hashchange", changed)
  return () => removeEventListener("hashchange", changed)
}

export function useRoute(): { name: string; place: Place | null } {
  const [name = "", query] = useSyncExternalStore(watchHash, () => location.hash.slice(1)).split("?")
  const params = new URLSearchParams(query)
  const turnId = params.get("turn")
  return { name, place: turnId === null ? null : { turnId, itemId: params.get("item") } }
}
