// Inside a store, code is plain and throws. Here it becomes an Effect with the contract's failures.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { StoreFailed } from "../../protocol/errors.ts"

/** One of our own errors passes as it is: the contract says which of them an operation can raise. */
const failureOf = <E>(operation: string, cause: unknown): E =>
  (cause instanceof Error && "_tag" in cause ? cause : new StoreFailed({ operation, cause })) as E

/** `name` completes "the store could not ...". Work that needs no waiting runs without a trip to the event loop. */
export const operation = <A, E>(name: string, work: () => A | Promise<A>): Effect.Effect<A, E> =>
  Effect.callback<A, E>((resume) => {
    const succeed = (value: A): void => resume(Effect.succeed(value))
    const fail = (cause: unknown): void => resume(Effect.fail(failureOf<E>(name, cause)))
    let result: A | Promise<A>
    try {
      result = work()
    } catch (cause) {
      return fail(cause)
    }
    if (result instanceof Promise) result.then(succeed, fail)
    else succeed(result)
  })

export const streamOf = <A, E>(name: string, batches: () => AsyncIterable<readonly A[]>): Stream.Stream<A, E> =>
  Stream.suspend(() => Stream.fromAsyncIterable(batches(), (cause) => failureOf<E>(name, cause))).pipe(
    Stream.flattenIterable,
  )
