// Fits a thread's context to a provider. It is pure, and what it makes of an item depends only on the items up to the
// end of that item's response. So a request begins as the one before it did, and the provider's cache serves it.
import { createHash } from "node:crypto"
import { callIdOf, isCall, isFromModel, isMedium, isOutput, message } from "../../history/context/prompt.ts"
import type { ContentItem, ResponseItem } from "../../protocol/response-item.ts"
import type { Dialect } from "./dialect.ts"
import { fitItem } from "./items.ts"
import { wellFormed } from "./text.ts"

export interface Fitted {
  item: ResponseItem
  /** The index in the context of the item that this one was made from. A message that was added has none. */
  source?: number
}

const OPENING = "(The beginning of this conversation is not shown.)"
const CONTINUE = "Continue from where you stopped."

/** The Responses API refuses an id that does not begin as its own ids for that type do. */
const ID_PREFIXES: Partial<Record<string, string>> = {
  message: "msg_",
  reasoning: "rs_",
  function_call: "fc_",
  function_call_output: "fco_",
  custom_tool_call: "ctc_",
  custom_tool_call_output: "ctco_",
}
const MAX_ID_LENGTH = 64

/** In `context`, the outputs of a response's calls follow that response, as `promptItems` leaves them. */
export function fit(context: readonly ResponseItem[], dialect: Dialect): Fitted[] {
  const each = context.map((item, source) => ({ item: fitItem(wellFormed(item), dialect), source }))
  const fitted = withItemIds(withoutLoneReasoning(each), context)
  return betweenUserMessages(withOutputsFirst(withCallIds(fitted, dialect), dialect), dialect)
}

/** Providers refuse reasoning that no message or call follows, as after an interrupt. */
function withoutLoneReasoning(each: Partial<Fitted>[]): Partial<Fitted>[] {
  let next: ResponseItem | undefined
  const kept = each.toReversed().map(({ item, source }) => {
    if (item?.type === "reasoning" && !isFromModel(next)) return { source }
    next = item ?? next
    return { item, source }
  })
  return kept.reverse()
}

function withItemIds(each: Partial<Fitted>[], context: readonly ResponseItem[]): Fitted[] {
  const used = new Set<string>()
  // OpenAI knows by an item's id that reasoning came before it, and refuses the one without the other.
  let lacksReasoning = false
  return each.flatMap(({ item, source }) => {
    if (context[source!]!.type === "reasoning") lacksReasoning = !item
    else if (item && !isFromModel(item)) lacksReasoning = false
    if (!item) return []
    const { id = "" } = item
    const hasForm = typeof id === "string" && id.startsWith(ID_PREFIXES[item.type] ?? "") && id.length <= MAX_ID_LENGTH
    const isKept = hasForm && !used.has(id) && !lacksReasoning
    used.add(id)
    return { item: isKept || id === "" ? item : { ...item, id: undefined }, source }
  })
}

/** A call whose id the provider would refuse, or has seen before, gets another, and so does its output. */
function withCallIds(fitted: Fitted[], dialect: Dialect): Fitted[] {
  const used = new Set<string>()
  const latest = new Map<string, string>()
  const unanswered = new Map<string, string[]>()
  function newId(given: string): string {
    let id = latest.get(given) ?? given
    while (used.has(id) || !dialect.callId.test(id)) id = createHash("sha256").update(id).digest("hex").slice(0, 9)
    used.add(id)
    latest.set(given, id)
    unanswered.set(given, [...(unanswered.get(given) ?? []), id])
    return id
  }
  return fitted.flatMap(({ item, source }) => {
    const given = callIdOf(item)
    if (given === undefined) return { item, source }
    const id = isCall(item) ? newId(given) : unanswered.get(given)?.shift()
    // The output of a call that was left out goes with it.
    if (id === undefined) return []
    return { item: id === given ? item : ({ ...item, call_id: id } as ResponseItem), source }
  })
}

/** Nothing may stand between the outputs of one response, so the media that they cannot hold follow the last. */
function withOutputsFirst(fitted: Fitted[], { mediaInOutputs }: Dialect): Fitted[] {
  if (mediaInOutputs) return fitted
  const moved: Fitted[] = []
  const result = fitted.flatMap(({ item, source }) => {
    if (!isOutput(item)) return [...moved.splice(0), { item, source }]
    if (!("output" in item) || typeof item.output === "string") return [{ item, source }]
    const others = item.output.filter((part) => !("text" in part)) as ContentItem[]
    const heading = { type: "input_text", text: `Attached to the output of call ${item.call_id}:` } as const
    if (others.length > 0) moved.push({ item: message("user", [heading, ...others]), source })
    const texts = item.output.map((part) =>
      "text" in part ? part.text : `(${isMedium(part) ? "media" : "data"} below)`,
    )
    return [{ item: { ...item, output: texts.join("\n") }, source }]
  })
  return result.concat(moved)
}

/**
 * A last message of the assistant's, as after a stream that broke, is refused or taken as the start of the answer. And
 * many providers want the user to speak first.
 */
function betweenUserMessages(fitted: Fitted[], { functionsOnly }: Dialect): Fitted[] {
  const isSystem = ({ item }: Fitted): boolean => item.type === "message" && !/^(user|assistant)$/.test(item.role)
  const first = fitted.findIndex((each) => !isSystem(each))
  const last = fitted.at(-1)?.item
  const ending =
    first < 0 || (last?.type === "message" && isFromModel(last)) ? [{ item: message("user", CONTINUE) }] : []
  const opening = functionsOnly && isFromModel(fitted[first]?.item) ? [{ item: message("user", OPENING) }] : []
  return fitted.slice(0, Math.max(0, first)).concat(opening, fitted.slice(Math.max(0, first)), ending)
}
