import { fromPromise, type PromiseActorLogic } from "xstate"

/** Names a piece of I/O. It rejects until the real one is supplied through `machine.provide()`. */
export const port = <Output, Input>(name: string): PromiseActorLogic<Output, Input> =>
  fromPromise<Output, Input>(() => Promise.reject(new Error(`the port ${name} was not provided`)))

/** Names something that a machine tells the outside. It does nothing until it is provided. */
export const outlet =
  <Params>(): ((args: unknown, params: Params) => void) =>
  () => {}
