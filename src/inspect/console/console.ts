import * as z from "zod"
import { InvalidInput, messageOf } from "../../protocol/errors.ts"
import { parse } from "../../protocol/parse.ts"
import type { Runtime } from "../../runtime/api.ts"
import { liveActorsOf, type Inspector } from "../inspector.ts"
import type { LocalServer } from "../local-server.ts"
import { Port, serveOnLoopback, type Viewer } from "../loopback.ts"
import { callsOf, type Attachment } from "./calls.ts"
import { throttled } from "./throttled.ts"
import type { Calls, ServerMessage } from "./wire.ts"

const REFRESH_MS = 250
const MAX_OPEN_CALLS = 256

export interface ConsoleOptions {
  /** The one that the runtime was given as `inspect`. Without it no states are lit. */
  inspector?: Inspector
  /** Default: any free one. */
  port?: number
  /** What the page may do besides reading. Default: all three. */
  allow?: readonly ("answer" | "interrupt" | "send")[]
}

const POWERS = ["answer", "interrupt", "send"] as const
const Options = z.strictObject({
  inspector: z.custom<Inspector>().optional(),
  port: Port,
  allow: z.array(z.enum(POWERS)).default([...POWERS]),
})
const Call = z.object({ id: z.int(), method: z.string(), params: z.looseObject({}) })

/** Serves the console for a runtime, on loopback. Closing it leaves the runtime open. */
export async function serveConsole(runtime: Runtime, options: ConsoleOptions = {}): Promise<LocalServer> {
  if (typeof runtime?.events !== "function") {
    throw new InvalidInput({ field: "runtime", problem: "expected the result of await openRuntime()" })
  }
  const { inspector, port, allow } = parse(Options, options, "")
  const attachment = { runtime, actors: inspector && liveActorsOf(inspector), allow }
  const { script, style } = await import("#console-page")
  const page = { title: "Threadloom", body: '<div id="console"></div>', script, style }
  return serveOnLoopback(port, page, (viewer) => {
    answerCalls(attachment, viewer)
    // It fails only when the viewer leaves or the runtime closes. The page's next call is told of the second.
    announceChanges(runtime, viewer).catch(() => undefined)
  })
}

function answerCalls(attachment: Attachment, viewer: Viewer): void {
  const calls = callsOf(attachment, viewer)
  let open = 0

  async function resultOf({ method, params }: z.infer<typeof Call>): Promise<unknown> {
    if (open > MAX_OPEN_CALLS) throw new Error(`more than ${MAX_OPEN_CALLS} calls are under way`)
    if (!Object.hasOwn(calls, method)) throw new Error(`there is no call ${JSON.stringify(method)}`)
    return calls[method as keyof Calls](params as never)
  }

  async function reply(call: z.infer<typeof Call>): Promise<void> {
    const { id } = call
    open++
    try {
      viewer.send({ type: "reply", id, result: await resultOf(call) } satisfies ServerMessage)
    } catch (error) {
      viewer.send({ type: "reply", id, error: messageOf(error) } satisfies ServerMessage)
    }
    open--
  }

  viewer.socket.on("message", (data: Buffer) => {
    try {
      void reply(Call.parse(JSON.parse(data.toString())))
    } catch {
      viewer.socket.close(1007, "expected JSON with id, method and params")
    }
  })
}

async function announceChanges(runtime: Runtime, viewer: Viewer): Promise<void> {
  const { signal } = viewer
  const announce = throttled(() => viewer.send({ type: "changed" } satisfies ServerMessage), REFRESH_MS, signal)
  for await (const { type } of runtime.events({ signal })) if (/^(thread|turn|status|waiter)\./.test(type)) announce()
}
