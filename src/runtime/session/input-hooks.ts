// The `beforeInput` hooks, which see a message before anything of it is stored.
import * as z from "zod"
import { Denied, HookFailed } from "../../protocol/errors.ts"
import type { Message, Submission } from "../../protocol/op.ts"
import type { UserInput } from "../../protocol/thread-item.ts"
import { askHook } from "../../tasks/hooks.ts"
import { givenWith, withAgent } from "../agents.ts"
import { bounded, Input } from "../shapes.ts"
import type { Session } from "./session.ts"
import type { WriteServices } from "./thread-writes.ts"

const asParts = (input: unknown): unknown => (typeof input === "string" ? [{ type: "text", text: input }] : input)
const Decision = z.strictObject({ input: z.preprocess(asParts, bounded(Input)), deny: z.string() }).partial()

const pathsIn = (input: UserInput[]): string[] =>
  input.flatMap((part) => (part.type === "localImage" || part.type === "localAudio" ? part.path : []))

/** A revert is refused if the message that is to follow it would be. */
export async function screen(
  services: WriteServices,
  { session, submission }: { session: Session; submission: Submission },
  signal: AbortSignal,
): Promise<Submission> {
  const { id, op } = submission
  if (op.type !== "revert") return screenMessage(services, { session, message: submission as Message }, signal)
  const message: Message = { id, op: { type: "userInput", input: op.nextInput!, ifBusy: "queue" } }
  await screenMessage(services, { session, message }, signal)
  return { ...submission, isScreened: true }
}

async function screenMessage(
  services: WriteServices,
  { session, message }: { session: Session; message: Message },
  signal: AbortSignal,
): Promise<Message> {
  const { config } = services
  const { threadId, metadata, header, entries } = session
  const own = { ...services.settingsOf(session), ...message.settings }
  const settings = structuredClone(withAgent(config, own, givenWith(entries, message.settings)))
  const context = {
    threadId,
    turnId: null,
    parentThreadId: header.parent_thread_id ?? null,
    metadata,
    settings,
    signal,
  }
  let { input } = message.op
  for (const hook of config.hooks.beforeInput) {
    const decision = await askHook("beforeInput", hook, { input }, context, Decision)
    if (decision.deny !== undefined) throw new Denied({ hook: "beforeInput", reason: decision.deny })
    input = decision.input ?? input
  }

  // A file that a hook has removed must not be stored with a message that waits.
  const { files: read = {}, fileChecks: _, ...rest } = message
  const unread = pathsIn(input).find((path) => !Object.hasOwn(read, path))
  if (unread) throw new HookFailed({ hook: "beforeInput", cause: `it cannot attach a local file: ${unread}` })
  const files = pathsIn(input).map((path) => [path, read[path]!] as const)
  const kept = files.length > 0 && { files: Object.fromEntries(files) }
  return { ...rest, ...kept, op: { ...message.op, input }, isScreened: true }
}
