import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Runtime, RuntimeOptions } from "../runtime/api.ts"
import { openRuntime } from "../runtime/open-runtime.ts"

export class Threadloom extends Context.Service<Threadloom, Runtime>()("threadloom/Threadloom") {
  static readonly layer = (options: RuntimeOptions): Layer.Layer<Threadloom> =>
    Layer.effect(this, Effect.acquireDisposable(Effect.promise(() => openRuntime(options))))
}
