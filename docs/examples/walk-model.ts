// Walks Threadloom's lifecycle model against a small help desk, which stands for your own service.
import assert from "node:assert/strict"
import { test } from "node:test"
import { scriptedModel, tool, type Runtime, type ScriptEntry } from "threadloom"
import { lifecycleModel, pause, testRuntime, type LifecycleEvent } from "threadloom/testing"
import { createTestModel } from "xstate/graph"

function helpDesk(runtime: Runtime) {
  const threadOf = (ticket: string) => runtime.start({ key: ticket, metadata: { ticket } })
  const inbox = async (ticket: string) => (await runtime.waiters({ metadata: { ticket } })).data
  return {
    inbox,
    write: async (ticket: string, text: string) => (await threadOf(ticket)).send(text),
    stop: async (ticket: string) => (await threadOf(ticket)).interrupt(),
    async decide(ticket: string, decision: "accept" | "decline") {
      for (const waiter of await inbox(ticket)) await runtime.answer(waiter.id, { decision })
    },
  }
}

// A state is visited once for each transition into it, so the paths take them all.
const model = createTestModel(lifecycleModel, {
  serializeState: ({ value }, event, before) => JSON.stringify([before?.value, event?.type, value]),
})

for (const path of model.getShortestPaths()) {
  await test(
    path.steps
      .slice(1)
      .map(({ event }) => event.type)
      .join(", "),
    async () => {
      // The model and the tool wait until the path says what they do.
      let [response, refunding] = [pause<ScriptEntry>(), pause()]
      const refund = tool({ description: "Refunds", needsApproval: true, run: () => (refunding = pause()).here() })
      await using kit = await testRuntime({
        model: scriptedModel(() => (response = pause()).here()),
        tools: { refund },
      })
      const { id } = await kit.runtime.start({ key: "7", metadata: { ticket: "7" } })
      const desk = () => helpDesk(kit.runtime)

      const events: Record<LifecycleEvent["type"], () => unknown> = {
        send: () => desk().write("7", "Where is my money?"),
        approve: () => desk().decide("7", "accept"),
        decline: () => desk().decide("7", "decline"),
        interrupt: () => desk().stop("7"),
        modelAnswers: () => response.release("It is on its way."),
        modelCallsTool: () => response.release({ tool: "refund" }),
        modelFails: () => response.release(new Error("the provider is down")),
        toolReturns: () => refunding.release(),
        restart: () => kit.restart(),
        idleTimePasses: () => kit.advance(60_000),
      }
      for (const { event, state } of path.steps) {
        // An interrupt waits a grace period for a tool that ignores its signal.
        await Promise.all([events[event.type]?.(), kit.advance(1000)])
        const [expected] = Object.values(state.getMeta())
        const turns = expected?.turn ? (await kit.runtime.turns(id, { limit: 1, sortDirection: "desc" })).data : []
        const actual = {
          turn: turns[0]?.status ?? null,
          asksApproval: (await desk().inbox("7")).length > 0,
          isLoaded: (await kit.runtime.loaded()).includes(id),
        }
        assert.deepEqual(actual, expected)
      }
    },
  )
}
