import * as z from "zod"
import { InvalidInput } from "../protocol/errors.ts"
import { parse } from "../protocol/parse.ts"
import type { Waiter } from "../protocol/waiter.ts"
import type { Runtime, StartOptions } from "../runtime/api.ts"

export type FetchHandler = (request: Request) => Promise<Response>

/** The thread is found by its `key`. The rest applies when a message creates it. */
export type ChatThread = Omit<StartOptions, "ephemeral" | "historyMode"> & { key: string }

export interface ChatOptions {
  /**
   * Gives the caller's thread, or null to refuse with 403. The client chooses `chatId`, so put the user into the key.
   *
   * @example
   * thread: async (request, chatId) => ({ key: `${await userOf(request)}:${chatId}`, agent: "triage" })
   */
  thread: (request: Request, chatId: string) => ChatThread | null | Promise<ChatThread | null>
  /** Unless it returns true, an approval or a question is kept for someone else to answer. Default: the client gets all. */
  mayAnswer?: (waiter: Waiter, request: Request) => boolean
  /**
   * Told why a request or a turn has failed. Returns the text for the client, which by default names no cause.
   * Without it, a failure that nothing stores is written to the console.
   */
  onError?: (error: unknown) => string | void
  /** Clients post a chat's whole history, with its images. Default 32 MiB. */
  maxBodyBytes?: number
}

export type Served = ChatOptions & { runtime: Runtime; maxBodyBytes: number }

const callback = <Fn>() => z.custom<Fn>((value) => typeof value === "function", "expected a function")

const Options = z.strictObject({
  thread: callback<ChatOptions["thread"]>(),
  mayAnswer: callback<ChatOptions["mayAnswer"]>().optional(),
  onError: callback<ChatOptions["onError"]>().optional(),
  maxBodyBytes: z
    .int()
    .positive()
    .default(32 * 2 ** 20),
})

export function servedOf(runtime: Runtime, options: ChatOptions): Served {
  if (typeof runtime?.events !== "function")
    throw new InvalidInput({ field: "runtime", problem: "expected the result of await openRuntime()" })
  return { ...parse(Options, options ?? {}, ""), runtime }
}
