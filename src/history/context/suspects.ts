// What to leave out of a context that a provider has refused, from the least loss to the most.
import type { ResponseItem } from "../../protocol/response-item.ts"
import { fieldsOfItem, furtherFields, partOfItem, wholeItem, type Omission } from "./omissions.ts"
import { isCall, isFromModel, isMedium, isOutput, isSealedCompaction, isSummary } from "./prompt.ts"
import { partsOf, turnOf, urlOf } from "./prompt.ts"

/** Items that are refused together, if at all. `what` names them for the user. */
export interface Suspects {
  what: string
  omissions: Omission[]
}

/** Attachments are tried in at most this many groups, one group at a time, before all are left out. */
const MAX_GROUPS = 5
/** Fields that OpenAI itself puts out. */
const USUAL_FIELDS = new Set(["id", "status", "phase"])

const SPEAKS_OF_MEDIA = /image|audio/i
const SPEAKS_OF_CALLS = /\b(tool|function|call|argument)/i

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

const fieldsOf = (items: readonly ResponseItem[]): Suspects =>
  suspects("fields of earlier items", items.filter((item) => furtherFields(item).length > 0).map(fieldsOfItem))

const callsIn = (context: readonly ResponseItem[]): Suspects =>
  suspects("earlier tool calls", context.filter(isCall).map(wholeItem))

/** The attachments that the error `said` singles out among those of the items that it points at, by link or position. */
export function namedAttachments(pointed: readonly ResponseItem[], said: string): Omission[] {
  const linked = attachmentsOf(pointed, (url) => url !== "" && said.includes(url))
  const [, index] = /\d\]?\.(?:content|output|parts)[.[](\d+)/.exec(said) ?? []
  if (linked.length > 0 || index === undefined) return linked
  // In a message that was made of several items, an output counts as one part.
  const parts = pointed.flatMap((item) =>
    pointed.length > 1 && item.type !== "message"
      ? [attachmentsOf([item])]
      : partsOf(item).map((part, at) => ("text" in part ? [] : [partOfItem(item, at)])),
  )
  return parts[Number(index)] ?? []
}

export function pointedAt(
  context: readonly ResponseItem[],
  pointed: readonly ResponseItem[],
  said: string,
  turnId: string,
): Suspects[] {
  const types = new Set(pointed.map(({ type }) => type))
  const whole = pointed.filter((item) => mayGoWhole(item, turnId))
  const what = "an item of the conversation"
  return [
    suspects("an attachment", namedAttachments(pointed, said)),
    // The rest of the reasoning was most likely sealed by the same account.
    types.has("reasoning") ? reasoningIn(context) : suspects("", []),
    ...eachThenAll(attachmentsOf(pointed)),
    fieldsOf(context.filter(({ type }) => types.has(type))),
    suspects(what, afterSummary(whole).map(wholeItem)),
    suspects(what, whole.map(wholeItem)),
  ]
}

const afterSummary = (items: ResponseItem[]): ResponseItem[] => items.slice(items.findLastIndex(isSummary) + 1)

function eachThenAll(attachments: Omission[]): Suspects[] {
  const size = Math.ceil(attachments.length / MAX_GROUPS)
  const groups = Array.from({ length: MAX_GROUPS }, (_, at) => attachments.slice(at * size, (at + 1) * size))
  return [...groups, attachments].map((group) => suspects(group.length === 1 ? "an attachment" : "attachments", group))
}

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

/** The words of the error `said` only decide whether media come first, and whether calls are suspected at once. */
export function likely(context: readonly ResponseItem[], pointed: readonly ResponseItem[], said: string): Suspects[] {
  const answered = context.slice(0, context.findLastIndex(isFromModel) + 1)
  const foreign = context.flatMap((item) =>
    isForeign(item) ? wholeItem(item) : hasOddFields(item) ? fieldsOfItem(item) : [],
  )
  const links = attachmentsOf(answered, (url) => !url.startsWith("data:"))
  const media = [suspects("links to earlier attachments", links), ...likelyMedia(context)]
  const others = [reasoningIn(context), suspects("items of another provider", foreign)]
  const isAboutCalls = SPEAKS_OF_CALLS.test(said) || pointed.some((item) => isCall(item) || isOutput(item))
  return [
    ...(SPEAKS_OF_MEDIA.test(said) ? [...media, ...others] : [...others, ...media]),
    ...(isAboutCalls ? [callsIn(context)] : []),
  ]
}

const addedSinceAnswer = (context: readonly ResponseItem[], turnId: string): ResponseItem[] =>
  context.slice(context.findLastIndex(isFromModel) + 1).filter((item) => (turnOf(item) ?? turnId) !== turnId)

/** What earlier turns added after the model's last response. If one of these is refused, it has failed every turn since. */
export function unanswered(context: readonly ResponseItem[], turnId: string): Suspects[] {
  const items = afterSummary(addedSinceAnswer(context, turnId))
  const what = "what an earlier turn failed on"
  return [suspects(what, items.filter(isOutput).map(wholeItem)), suspects(what, items.map(wholeItem))]
}

/** Suspected only once an earlier turn has got no answer either, so that an error that passes does not cost them. */
export function unlikely(context: readonly ResponseItem[], turnId: string): Suspects[] {
  const items = addedSinceAnswer(context, turnId)
  if (afterSummary(items).length === 0) return []
  const summary = suspects("the summary of the conversation", items.some(isSummary) ? items.map(wholeItem) : [])
  return [fieldsOf(context), callsIn(context), summary]
}
