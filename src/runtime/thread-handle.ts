// A handle on one thread. Every method is a submission, and loads the thread if it has to.
import { ThreadClosed } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import type { Json } from "../protocol/json.ts"
import type { Op, Receipt, TaskOp } from "../protocol/op.ts"
import { parse } from "../protocol/parse.ts"
import type { UserInput } from "../protocol/thread-item.ts"
import { shapeOf, type Shape } from "../tools/schema.ts"
import { admit, refusePrivileged } from "./admission.ts"
import type { Input, MessageOptions, TaskOptions, ThreadHandle, ThreadState, TurnHandle } from "./api.ts"
import { TaskName } from "./config.ts"
import { rethrow, type Core } from "./core.ts"
import { turnHandle } from "./turn-handle.ts"

const forgotten = new FinalizationRegistry<() => void>((forget) => forget())

export function handleOf(core: Core, threadId: ThreadId): ThreadHandle {
  const { handles } = core
  const known = handles.get(threadId)?.deref()
  if (known) return known
  const handle = newHandle(core, threadId)
  const reference = new WeakRef(handle)
  handles.set(threadId, reference)
  forgotten.register(handle, forgetter(handles, threadId, reference))
  return handle
}

/** Apart, so that the function does not hold the handle. */
const forgetter = (handles: Core["handles"], threadId: ThreadId, reference: WeakRef<ThreadHandle>) => (): void => {
  if (handles.get(threadId) === reference) handles.delete(threadId)
}

const partsOf = (input: Input): UserInput[] =>
  typeof input === "string" ? [{ type: "text", text: input }] : (input as UserInput[])

function newHandle(core: Core, id: ThreadId): ThreadHandle {
  const isCurrent = (): boolean => core.handles.get(id)?.deref() === handle
  let closing: Promise<void> | undefined

  const { host } = core.placement
  function assertUsable(): void {
    core.assertOpen()
    if (closing || !isCurrent()) throw new ThreadClosed({ threadId: id })
  }

  async function submit(op: Op, options: MessageOptions = {}, check?: typeof refusePrivileged): Promise<Receipt> {
    const stops = op?.type === "interrupt" || op?.type === "shutdown"
    if (stops && !isCurrent()) return { turnId: null }
    if (stops) core.assertReadable()
    else assertUsable()
    const submission = admit(core.config, op, options)
    check?.(core.config, submission.op)
    return host.submit(id, submission).catch((error: unknown) => rethrow(core, error))
  }
  const done = (op: Op): Promise<void> => submit(op).then(() => {})
  const opened = async <Output>(op: Op, options: MessageOptions, shape?: Shape<Output>): Promise<TurnHandle<Output>> =>
    turnHandle(core, id, (await submit(op, options)).turnId!, shape)
  const task = <Output>(
    name: string,
    input: Json,
    ifBusy: TaskOp["ifBusy"],
    { key, trace, ...rest }: TaskOptions = {},
  ) => opened<Output>({ ...rest, type: "task", name, input, ifBusy: rest.ifBusy ?? ifBusy }, { key, trace })

  // Options go into the op whole, so that admission names one that is misspelt.
  const handle: ThreadHandle = {
    id,
    submit: (op, { key, trace } = {}) => submit(op, { key, trace }, refusePrivileged),
    async send(
      input,
      { output, ifBusy = output ? "queue" : "steer", key, trace, settings, attachmentRoots, ...rest } = {},
    ) {
      const shape = output && shapeOf(output, "output")
      const op: Op = { ...rest, type: "userInput", input: partsOf(input), ifBusy, outputSchema: shape?.jsonSchema }
      return opened(op, { key, trace, settings, attachmentRoots }, shape)
    },
    steer: (input, { key, trace, settings, attachmentRoots, ...rest } = {}) =>
      opened({ ...rest, type: "steer", input: partsOf(input) }, { key, trace, settings, attachmentRoots }),
    compact: (options) => task("compact", null, "interrupt", options),
    review: (target, options) => task("review", target, "interrupt", options),
    shell: (command, options) => task("shell", command, "queue", options),
    // A name that came with a request must not reach the shell.
    run: async (name, input = null, options) => task(parse(TaskName, name, "task"), input, "queue", options),
    interrupt: async (options) => (await submit({ ...options, type: "interrupt" })).turnId !== null,
    rollback: (numTurns) => done({ type: "rollback", numTurns }),
    revert: (turnId) => done({ type: "revert", turnId }),
    configure: (settings, options) => done({ ...options, type: "configure", settings }),
    async state() {
      let state: ThreadState | undefined
      while (!state) {
        assertUsable()
        state = await host.state(id).catch((error: unknown) => rethrow(core, error))
      }
      return state
    },
    close: () =>
      (closing ??= done({ type: "shutdown" }).then(
        // A handle that was given out while the thread was already closing is still its current one.
        () => {
          if (isCurrent()) core.handles.delete(id)
        },
        (error: unknown) => {
          closing = undefined
          throw error
        },
      )),
  }
  return handle
}
