// The operations that only wait. Each is a durable waiter, so its run can park.
import { InvalidInput } from "../../protocol/errors.ts"
import type { Json } from "../../protocol/json.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import type { Answers, WaiterRequest } from "../../protocol/waiter.ts"
import type { Shape } from "../../tools/schema.ts"
import { withDefaults } from "./defaults.ts"
import type { Behaviour, Operation } from "./operation.ts"
import type { AskRequest, Withdrawable } from "./workflow.ts"

type Timed = Withdrawable & { timeoutMs?: number }

const once =
  (open: (operation: Operation) => void) =>
  (operation: Operation): void => {
    if (!operation.stored?.waiterId) open(operation)
  }

export const sleepBehaviour = (name: string, ms: number, { signal }: Withdrawable): Behaviour => ({
  kind: "sleep",
  name,
  signal,
  start: once((operation) => operation.wait(() => ({ kind: "timer", name }), { ms }, ms)),
  resolved: (operation) => operation.succeed(undefined),
})

export const receiveBehaviour = (
  name: string,
  topic: string,
  { signal, timeoutMs }: Timed,
  shape?: Shape<unknown>,
): Behaviour => ({
  kind: "receive",
  name,
  signal,
  start: once((operation) => operation.wait(() => ({ kind: "signal", name, topic }), { topic, timeoutMs }, timeoutMs)),
  async resolved(operation, resolution) {
    if (resolution.status !== "answered") return operation.succeed(null)
    const { signalId } = resolution.answer as Answers["signal"]
    const { turn } = operation.run
    const payload = await turn.signalPayload(signalId).catch((error: unknown) => turn.cutOff(error))
    const filled = shape && payload !== undefined ? await withDefaults(shape, payload) : undefined
    if (!operation.withdrawal) operation.succeed(filled ?? payload, { writes: [{ consumedSignals: [signalId] }] })
  },
  async read(payload) {
    const checked = shape && payload !== null ? await shape.check(payload) : { value: payload }
    if ("value" in checked) return checked.value
    throw new InvalidInput({ field: `payload of ${JSON.stringify(name)}`, problem: checked.problem })
  },
})

export const askBehaviour = (name: string, request: AskRequest, { signal, timeoutMs }: Timed): Behaviour => ({
  kind: "ask",
  name,
  signal,
  start: once((operation) => {
    const { cwd } = operation.run.turn.context()
    const { item: _, ...shown } = request as AskRequest & { item?: ThreadItem }
    operation.wait((item) => wholeRequest(name, request, item, cwd), shown as Record<string, Json>, timeoutMs)
  }),
  resolved(operation, resolution) {
    if (resolution.status !== "answered") return operation.succeed(null)
    const { answer, by, reason } = resolution
    const decision = "decision" in answer && answer.decision === "acceptForSession" && { decision: "accept" }
    operation.succeed({ ...answer, ...decision, by, reason })
  },
})

function wholeRequest(name: string, request: AskRequest, item: ThreadItem, cwd: string): WaiterRequest {
  switch (request.kind) {
    case "approval":
      return { tool: name, input: null, item, reason: null, ...request }
    case "userInput": {
      const defaults = { header: name, isOther: false, isSecret: false, options: null }
      return { ...request, questions: request.questions.map((question) => ({ ...defaults, ...question })) }
    }
    case "permissions":
      return { cwd, reason: null, ...request }
    case "dynamicTool":
      return { tool: name, namespace: null, input: null, ...request }
    case "elicitation":
      return { server: name, ...request }
  }
}
