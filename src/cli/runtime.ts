import type { Runtime } from "../runtime/api.ts"
import { openRuntime } from "../runtime/open-runtime.ts"
import type { Store } from "../store/contract.ts"
import { chosenStore, type StoreOptions } from "./store.ts"

export async function usingRuntime<A>(store: Store, use: (runtime: Runtime) => Promise<A>): Promise<A> {
  const runtime = await openRuntime({ store })
  try {
    return await use(runtime)
  } finally {
    await runtime.close()
  }
}

export const readFromRuntime = async <A>(options: StoreOptions, use: (runtime: Runtime) => Promise<A>): Promise<A> =>
  usingRuntime(await chosenStore(options, { readOnly: true }), use)
