// A host that uses Effect: the runtime is a layer, errors are typed, and events are a stream.
import { Console, Effect, Stream } from "effect"
import { memoryStore, scriptedModel } from "threadloom"
import { Threadloom } from "threadloom/effect"

const program = Effect.gen(function* () {
  const thread = yield* Threadloom.run((runtime) => runtime.start())
  const turn = yield* Threadloom.run(() => thread.send("What is the weft?"))
  yield* Threadloom.stream(() => turn.events()).pipe(
    Stream.runForEach((event) =>
      event.type === "item.completed" && event.item.type === "agentMessage"
        ? Console.log(event.item.text)
        : Effect.void,
    ),
  )
  yield* Threadloom.run(() => thread.steer("And the warp?")).pipe(
    Effect.catchTag("NoActiveTurn", () => Console.log("That turn is over.")),
  )
})

const layer = Threadloom.layer({ store: memoryStore(), model: scriptedModel(["The threads that run across."]) })
await Effect.runPromise(Effect.provide(program, layer))
