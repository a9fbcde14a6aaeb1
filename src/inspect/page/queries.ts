// What the page keeps of the server's answers. No event tells of another process's work, so they are also polled.
import { keepPreviousData, onlineManager, QueryClient, useInfiniteQuery, useQuery } from "@tanstack/react-query"
import type { Metadata, Page } from "../../protocol/thread.ts"
import { hasEnded, type TurnState } from "../../protocol/turn-record.ts"
import type { ConsoleAction, InboxFilter } from "../console/wire.ts"
import { call, listen } from "./connection.ts"

const POLL_MS = 2000

export const queries = new QueryClient({
  defaultOptions: { queries: { retry: false, refetchInterval: POLL_MS }, mutations: { networkMode: "always" } },
})

/** A search may read a whole home, and a sum of usage every turn, so they are not repeated. */
const ONCE = { refetchInterval: false, meta: { isReadOnce: true } } as const

export const refresh = (): Promise<void> =>
  queries.invalidateQueries({ predicate: ({ meta }) => !meta?.isReadOnce }, { cancelRefetch: false })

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
    ...ONCE,
  })
  return data?.includes(action) ?? false
}

export const useThreads = (search: string, archived: boolean) =>
  useInfiniteQuery({
    queryKey: ["threads", search, archived],
    queryFn: ({ pageParam: cursor }) => call("threads", { search, archived, cursor }),
    ...paged,
    placeholderData: keepPreviousData,
    ...(search && ONCE),
  })

export const useThread = (threadId: string) =>
  useQuery({ queryKey: ["thread", threadId], queryFn: () => call("thread", { threadId }) })

export const useFailedSubAgents = (threadId: string) =>
  useQuery({ queryKey: ["failedSubAgents", threadId], queryFn: () => call("failedSubAgents", { threadId }) })

export const usePending = (threadId: string) =>
  useQuery({ queryKey: ["pending", threadId], queryFn: () => call("pending", { threadId }) })

export const useTurn = (threadId: string, turnId: string, enabled: boolean) =>
  useQuery({
    queryKey: ["turn", threadId, turnId],
    queryFn: () => call("turn", { threadId, turnId }),
    enabled,
    ...ONCE,
  })

/** Cards are made of these, so none is kept from an earlier visit. */
export const useWaiters = (filter: InboxFilter) =>
  useInfiniteQuery({
    queryKey: ["waiters", filter],
    queryFn: ({ pageParam: cursor }) => call("waiters", { ...filter, cursor }),
    ...paged,
    gcTime: 0,
  })

export const useWaiterCount = (filter: InboxFilter): number | undefined =>
  useQuery({ queryKey: ["countWaiters", filter], queryFn: () => call("countWaiters", filter) }).data

/** A resolution is final, so it is asked for until there is one. */
export const useResolution = (waiterId: string, isGone: boolean) =>
  useQuery({
    queryKey: ["resolution", waiterId],
    queryFn: () => call("resolution", { waiterId }),
    enabled: ({ state }) => isGone && !state.data,
  })

export const useFoundTurns = (filter: { status: TurnState; metadata?: Metadata }) =>
  useInfiniteQuery({
    queryKey: ["findTurns", filter],
    queryFn: ({ pageParam: cursor }) => call("findTurns", { ...filter, cursor }),
    ...paged,
    gcTime: 0,
  })

export const useTurnRecord = (target: { threadId: string; turnId: string }, enabled: boolean) =>
  useQuery({
    queryKey: ["turnRecord", target],
    queryFn: () => call("turnRecord", target),
    enabled: ({ state }) => enabled && !(state.data && hasEnded(state.data)),
  })

export const useSchedules = (metadata: Metadata | undefined) =>
  useInfiniteQuery({
    queryKey: ["schedules", metadata],
    queryFn: ({ pageParam: cursor }) => call("schedules", { metadata, cursor }),
    ...paged,
  })

export const useUsage = (groupBy: string, lastMs: number | null) =>
  useQuery({
    queryKey: ["usage", groupBy, lastMs],
    queryFn: () => call("usage", { groupBy, sinceMs: lastMs === null ? undefined : Date.now() - lastMs }),
    ...ONCE,
  })

export const entriesOf = <Entry>({ data }: { data?: { pages: Page<Entry>[] } }): Entry[] =>
  data?.pages.flatMap((page) => page.data) ?? []
