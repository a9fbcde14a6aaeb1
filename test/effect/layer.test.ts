import { Cause, Effect, Exit, Fiber, Stream } from "effect"
import { expect, it } from "vitest"
import { Threadloom } from "../../src/effect/index.ts"
import { memoryStore, openRuntime, scriptedModel, workflow, type Runtime, type Script } from "../../src/index.ts"
import { forever, gate } from "../support/runtime.ts"

const provided = (script: Script = []) =>
  Effect.provide(Threadloom.layer({ store: memoryStore(), model: scriptedModel(script) }, { drainMs: 0 }))
const sent = Threadloom.run(async (runtime) => (await runtime.start()).send("Hi"))
const UNKNOWN = crypto.randomUUID()

it("the runtime lasts as long as the layer, whoever opens it", async () => {
  const layer = Threadloom.layer(() => openRuntime({ store: memoryStore() }))
  const runtime: Runtime = await Effect.runPromise(
    Effect.provide(
      Effect.tap(Threadloom, () => Threadloom.run((open) => open.list())),
      layer,
    ),
  )

  await expect(runtime.list()).rejects.toMatchObject({ _tag: "RuntimeClosed" })
})

it("Threadloom's errors are failures of the layer, of a call and of a stream", async () => {
  const failing = [
    Effect.provide(Effect.void, Threadloom.layer({ store: memoryStore(), maxSteps: 0 })),
    provided()(Threadloom.run((runtime) => runtime.read(UNKNOWN))),
    provided()(Stream.runDrain(Threadloom.stream((runtime) => runtime.history(UNKNOWN)))),
    provided()(Stream.runDrain(Threadloom.stream((runtime) => runtime.events("no id")))),
  ]

  const errors = await Promise.all(failing.map((effect) => Effect.runPromise(Effect.flip(effect))))
  expect(errors.map(({ _tag }) => _tag)).toEqual([
    "InvalidInput",
    "ThreadNotFound",
    "ThreadNotFound",
    "InvalidThreadId",
  ])
})

it("any other error is a defect", async () => {
  const exit = await Effect.runPromiseExit(provided()(Threadloom.run(() => Promise.reject(new TypeError("a bug")))))

  expect(Exit.isFailure(exit) && [Cause.hasDies(exit.cause), Cause.hasFails(exit.cause)]).toEqual([true, false])
})

it("an interrupted fiber ends its wait, and not the turn", async () => {
  const [waiting, failed] = [gate(), gate<Error>()]
  const program = Effect.gen(function* () {
    const turn = yield* sent
    const fiber = yield* Effect.forkChild(
      Threadloom.run((_, signal) => (waiting.open(), turn.result({ signal }).catch(failed.open))),
    )
    yield* Effect.promise(() => waiting.opened)
    yield* Fiber.interrupt(fiber)
    return [
      (yield* Effect.promise(() => failed.opened)).name,
      (yield* Threadloom.run((runtime) => runtime.read(turn.threadId))).status.type,
    ]
  })

  expect(await Effect.runPromise(provided([forever])(program))).toEqual(["AbortError", "active"])
})

it("a stream that is cut short ends its subscription", async () => {
  const program = Effect.gen(function* () {
    const events = (yield* sent).events()
    const [first] = yield* Stream.runCollect(
      Stream.take(
        Threadloom.stream(() => events),
        1,
      ),
    )
    return [first!.type, (yield* Effect.promise(() => events.next())).done]
  })

  expect(await Effect.runPromise(provided([forever])(program))).toEqual(["turn.started", true])
})

it("a workflow is run and signalled through the typed service", async () => {
  const tasks = { weigh: workflow({ run: (_, { receive }) => receive("parcel") }) }
  const Typed = Threadloom.withTasks<typeof tasks>()
  const program = Effect.gen(function* () {
    const turn = yield* Typed.run(async (runtime) => (await runtime.start()).run("weigh"))
    yield* Typed.run((runtime) => runtime.signal(turn.threadId, "parcel", { grams: 900 }))
    const { output } = yield* Typed.run((_, signal) => turn.result({ signal }))
    const late = Typed.run((runtime) => runtime.signal(turn.threadId, "parcel", {}, { turnId: turn.id }))
    return [output, (yield* Effect.flip(late))._tag]
  })

  const layer = Typed.layer({ store: memoryStore(), tasks })
  expect(await Effect.runPromise(Effect.provide(program, layer))).toEqual([{ grams: 900 }, "TurnNotFound"])
})
