// The tools of a loaded thread. Sources are opened when first needed, and closed with the thread's scope.
import { setMaxListeners } from "node:events"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { messageOf } from "../../protocol/errors.ts"
import type { TurnId } from "../../protocol/ids.ts"
import type { TurnContext } from "../../protocol/settings.ts"
import { dynamicTool } from "../../tools/dynamic.ts"
import type { AgentControl, AskUntil, OpenTools, ToolHandler, ToolSource, ToolSourceHost } from "../../tools/handler.ts"
import { ToolRouter, type Route } from "../../tools/router.ts"
import type { Config } from "../config.ts"
import { askOutsideTurn, type AskServices } from "./ask.ts"
import type { Session } from "./session.ts"

/** Of real time, since a server closes no faster for a clock that a test moves on. */
const CLOSE_MS = 5000
/** A source finds the same faults each time that it lists its tools. */
const RECENT_WARNINGS = 20

export interface ThreadTools {
  router(context: TurnContext): Promise<ToolRouter>
}

export interface ToolServices extends AskServices {
  tools: Config["tools"]
  agentsOf(session: Session): AgentControl
}

export function threadTools(services: ToolServices, session: Session): ThreadTools {
  const { threadId, scope } = session
  const sources = new Map<string, Promise<OpenTools | { failedIn: TurnId }>>()
  let lastTurnId: TurnId
  let warnings: string[] = []

  function warn(message: string): void {
    if (warnings.includes(message)) return
    warnings = [message, ...warnings].slice(0, RECENT_WARNINGS)
    session.feed.show({ type: "warning", turnId: lastTurnId, message })
  }

  async function open(
    name: string,
    source: ToolSource,
    { cwd, turnId }: TurnContext,
  ): Promise<OpenTools | { failedIn: TurnId }> {
    const closing = new AbortController()
    const { signal } = closing
    setMaxListeners(0, signal)
    const host: ToolSourceHost = {
      name,
      threadId,
      cwd,
      signal,
      agents: services.agentsOf(session),
      ask: ((request, timeoutMs, until = signal) =>
        askOutsideTurn(services, session, request, {
          timeoutMs,
          signal: AbortSignal.any([signal, until]),
        })) as AskUntil,
      warn,
    }
    const opening = (async () => source.open(host))()
    const close = async (): Promise<void> => {
      closing.abort()
      const opened = await opening.catch(() => undefined)
      await opened?.close().catch((error: unknown) => services.report(error, threadId))
    }
    const giveUp = Effect.sync(() => services.report(new Error(`${name} did not close in ${CLOSE_MS} ms`), threadId))
    const finalizer = Effect.interruptible(
      Effect.timeoutOrElse(Effect.promise(close), { duration: CLOSE_MS, orElse: () => giveUp }),
    )
    await Promise.all([Effect.runPromise(Scope.addFinalizer(scope, finalizer)), opening.catch(() => {})])
    return opening.catch((error: unknown) => {
      if (source.required) {
        sources.delete(name)
        throw error
      }
      session.feed.show({ type: "warning", turnId, message: `${name} is not available: ${messageOf(error)}` })
      return { failedIn: turnId }
    })
  }

  /** A source that failed to open is tried again in the next turn. */
  async function handlersOf(name: string, source: ToolSource, context: TurnContext): Promise<readonly ToolHandler[]> {
    const attempt = sources.get(name) ?? open(name, source, context)
    sources.set(name, attempt)
    const opened = await attempt
    if (!("failedIn" in opened)) return opened.handlers(context.turnId)
    if (opened.failedIn === context.turnId) return []
    if (sources.get(name) === attempt) sources.delete(name)
    return handlersOf(name, source, context)
  }

  return {
    async router(context) {
      lastTurnId = context.turnId
      const chosen = [...services.tools].filter(([name]) => context.tools?.includes(name) ?? true)
      const routes = await Promise.all(
        chosen.map(async ([entry, tool]): Promise<Route[]> => {
          const handlers = "open" in tool ? await handlersOf(entry, tool, context) : [tool]
          return handlers.map((handler) => ({ handler, entry }))
        }),
      )
      const dynamic = context.dynamicTools.map((tool) => ({ handler: dynamicTool(tool), entry: null }))
      return new ToolRouter([...routes.flat(), ...dynamic])
    },
  }
}
