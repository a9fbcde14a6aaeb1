// What the page keeps of the server's answers. No event tells of another process's work, so they are also polled.
import { keepPreviousData, onlineManager, QueryClient, useInfiniteQuery, useQuery } from "@tanstack/react-query"
import type { ConsoleAction } from "../console/wire.ts"
import { call, listen } from "./connection.ts"

const POLL_MS = 2000

export const queries = new QueryClient({
  defaultOptions: { queries: { retry: false, refetchInterval: POLL_MS }, mutations: { networkMode: "always" } },
})

/** A search may read a whole home, so it is not repeated. */
export const refresh = (): Promise<void> =>
  queries.invalidateQueries({ predicate: ({ queryKey }) => queryKey[0] !== "search" }, { cancelRefetch: false })

onlineManager.setEventListener((setOnline) => {
  setOnline(false)
  return listen(({ type }) => {
    if (type === "opened" || type === "closed") setOnline(type === "opened")
    if (type === "changed") void refresh()
  })
})

const paged = {
  initialPageParam: null as string | null,
  getNextPageParam: ({ nextCursor }: { nextCursor: string | null }) => nextCursor,
}

export function useAllowed(action: ConsoleAction): boolean {
  const { data } = useQuery({
    queryKey: ["allowedActions"],
    queryFn: () => call("allowedActions", {}),
    refetchInterval: false,
  })
  return data?.includes(action) ?? false
}

export const useThreads = (search: string, archived: boolean) =>
  useInfiniteQuery({
    queryKey: [search ? "search" : "threads", search, archived],
    queryFn: ({ pageParam: cursor }) => call("threads", { search, archived, cursor }),
    ...paged,
    placeholderData: keepPreviousData,
    ...(search && { refetchInterval: false }),
  })

export const useThread = (threadId: string) =>
  useQuery({ queryKey: ["thread", threadId], queryFn: () => call("thread", { threadId }) })

export function useWaiters(threadId?: string) {
  const query = useInfiniteQuery({
    queryKey: ["waiters", threadId],
    queryFn: ({ pageParam: cursor }) => call("waiters", { threadId, cursor }),
    ...paged,
  })
  return { query, waiters: query.data?.pages.flatMap(({ data }) => data) ?? [] }
}
