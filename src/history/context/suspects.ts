// What to leave out of a context that a provider has refused, from the least loss to the most.
import type { ResponseItem } from "../../protocol/response-item.ts"
import { fieldsOfItem, furtherFields, partOfItem, wholeItem, type Omission } from "./omissions.ts"
import { isCall, isFromModel, isMedium, isOutput, isSealedCompaction, partsOf, turnOf, urlOf } from "./prompt.ts"

/** Items that are refused together, if at all. `what` names them for the user. */
export interface Suspects {
  what: string
  omissions: Omission[]
}

/** Of a turn's own attachments, this many are tried one at a time before all are left out. */
const MAX_TRIED_ALONE = 3
/** Fields that OpenAI itself puts out. */
const USUAL_FIELDS = new Set(["id", "status", "phase"])

const suspects = (what: string, omissions: Omission[]): Suspects => ({ what, omissions })

const attachmentsOf = (items: readonly ResponseItem[], isWanted = (_url: string): boolean => true): Omission[] =>
  items.flatMap((item) =>
    partsOf(item).flatMap((part, index) =>
      "text" in part || !isWanted((isMedium(part) && urlOf(part)) || "") ? [] : partOfItem(item, index),
    ),
  )

/** A signature for the reasoning behind a call or a message can be among that item's fields. */
const reasoningIn = (context: readonly ResponseItem[]): Suspects =>
  suspects(
    "earlier reasoning",
    context.flatMap((item) =>
      item.type === "reasoning" ? wholeItem(item) : "provider_metadata" in item ? fieldsOfItem(item) : [],
    ),
  )

const isForeign = (item: ResponseItem): boolean =>
  isFromModel(item) &&
  !isCall(item) &&
  !isSealedCompaction(item) &&
  item.type !== "message" &&
  item.type !== "reasoning"

const hasOddFields = (item: ResponseItem): boolean => furtherFields(item).some((name) => !USUAL_FIELDS.has(name))

/** The user's message is never left out of its own turn, which would then answer nothing. */
const mayGoWhole = (item: ResponseItem, turnId: string): boolean =>
  !isSealedCompaction(item) && (isFromModel(item) || isOutput(item) || (turnOf(item) ?? turnId) !== turnId)

export function pointedAt(
  context: readonly ResponseItem[],
  pointed: readonly ResponseItem[],
  turnId: string,
): Suspects[] {
  const hasReasoning = pointed.some(({ type }) => type === "reasoning")
  const attachments = attachmentsOf(pointed)
  const types = new Set(pointed.filter(hasOddFields).map(({ type }) => type))
  return [
    // The rest of the reasoning was most likely sealed by the same account.
    hasReasoning ? reasoningIn(context) : suspects("", []),
    ...eachThenAll(attachments),
    suspects("fields of earlier items", context.filter(({ type }) => types.has(type)).map(fieldsOfItem)),
    suspects("an item of the conversation", pointed.filter((item) => mayGoWhole(item, turnId)).map(wholeItem)),
  ]
}

const eachThenAll = (attachments: Omission[]): Suspects[] => [
  ...(attachments.length <= MAX_TRIED_ALONE ? attachments : []).map((one) => suspects("an attachment", [one])),
  suspects("attachments", attachments),
]

/** Attachments that the model has answered before come first: the provider has changed, or they have added up. */
export function likelyMedia(context: readonly ResponseItem[]): Suspects[] {
  const answered = context.findLastIndex(isFromModel) + 1
  const earlier = attachmentsOf(context.slice(0, answered))
  return [
    suspects("earlier attachments", earlier.slice(0, Math.ceil(earlier.length / 2))),
    suspects("earlier attachments", earlier),
    ...eachThenAll(attachmentsOf(context.slice(answered))),
    suspects("attachments", attachmentsOf(context)),
  ]
}

/** `said` is the provider's error, whose words only decide whether calls are suspected. */
export function likely(context: readonly ResponseItem[], said: string): Suspects[] {
  const answered = context.slice(0, context.findLastIndex(isFromModel) + 1)
  const foreign = context.flatMap((item) =>
    isForeign(item) ? wholeItem(item) : hasOddFields(item) ? fieldsOfItem(item) : [],
  )
  const calls = /\b(tool|function)[ _]?(call|use|result|response)/i.test(said) ? context.filter(isCall) : []
  return [
    reasoningIn(context),
    suspects("items of another provider", foreign),
    suspects(
      "links to earlier attachments",
      attachmentsOf(answered, (url) => !url.startsWith("data:")),
    ),
    ...likelyMedia(context),
    suspects("earlier tool calls", calls.map(wholeItem)),
  ]
}

/** What earlier turns added after the model's last response. If one of these is refused, it has failed every turn since. */
export function unanswered(context: readonly ResponseItem[], turnId: string): Suspects[] {
  const items = context
    .slice(context.findLastIndex(isFromModel) + 1)
    .filter((item) => (turnOf(item) ?? turnId) !== turnId)
  const what = "what an earlier turn failed on"
  return [suspects(what, items.filter(isOutput).map(wholeItem)), suspects(what, items.map(wholeItem))]
}
