// Finds, by trying, what a provider refuses in a thread's context, and remembers it once a request gets through.
import { itemOfOmission, wholeItem, without, type Omission } from "../history/context/omissions.ts"
import { isSealedCompaction } from "../history/context/prompt.ts"
import { likely, likelyMedia, namedAttachments, pointedAt, unanswered, unlikely } from "../history/context/suspects.ts"
import type { Suspects } from "../history/context/suspects.ts"
import type { ModelRequest } from "../models/model.ts"
import type { ModelFailed } from "../protocol/errors.ts"
import type { ResponseItem } from "../protocol/response-item.ts"
import { refusedItems, type Entry } from "./journal.ts"
import type { RunningTurn } from "./running-turn.ts"

/** Requests that follow the first refusal. The last four leave out several kinds of suspect together. */
export const MAX_TRIALS = 16
const LAST_RESORTS = 4
/** After these, whole kinds of item are tried before the next item that is pointed at. */
const MAX_POINTED_TRIALS = 6

const NO_REASONING = "Your earlier reasoning was left out of this conversation, since the provider does not accept it."

const omissionsOf = (all: readonly Suspects[]): Omission[] => all.flatMap(({ omissions }) => omissions)

/** The search of one request. Nothing is stored unless it succeeds, so an error of another kind costs no history. */
export class RefusalSearch {
  readonly #turn: RunningTurn
  readonly #remembered: Entry<Omission[]>
  /** What the latest request left out, beyond what is remembered. */
  #trial: Suspects[] = []
  /** Suspects that stay out, since leaving them out changed the provider's error. */
  #confirmed: Suspects[] = []
  readonly #tried = new Set<string>()
  /** Suspects whose absence left the provider's error as it was. */
  readonly #cleared = new Set<string>()
  #sent: readonly ResponseItem[] = []
  #lastError: string | undefined
  /** The refusal that began the search. */
  #first: ModelFailed | undefined

  constructor(turn: RunningTurn, model: string) {
    this.#turn = turn
    this.#remembered = refusedItems(model)
  }

  /** The request without what is remembered, and without the suspects on trial. */
  narrow(request: ModelRequest): ModelRequest {
    const omissions = this.#omissions()
    this.#sent = request.input
    if (omissions.size === 0) return request
    const { items, originals, lacksReasoning } = without(request.input, omissions)
    this.#sent = originals
    const instructions = lacksReasoning
      ? [request.instructions ?? "", NO_REASONING].join("\n\n").trim()
      : request.instructions
    return { ...request, instructions, input: items }
  }

  /** Chooses the next suspects. False if the failure is no refusal of `context`, or nothing is left to try. */
  next(failure: ModelFailed, context: readonly ResponseItem[]): boolean {
    if (!failure.refusedInput || this.#tried.size >= MAX_TRIALS) return false
    this.#first ??= failure
    const pointed = failure.refusedInput.flatMap((index) => this.#sent[index] ?? [])
    // A sealed compaction stands for the whole conversation before it, so it is summarized anew and never left out.
    if (pointed.length > 0 && pointed.every(isSealedCompaction)) return false
    // Positions, sizes and request ids differ between two errors of one cause.
    const places = [...pointed.map(wholeItem), ...namedAttachments(pointed, failure.message)]
    const error = `${places.join()} ${failure.message.replace(/\S*\d\S*/g, "")}`
    if (error !== this.#lastError) this.#confirmed = this.#trial
    else this.#cleared.add(omissionsOf(this.#trial.slice(this.#confirmed.length)).join())
    this.#lastError = error

    const known = new Set([...(this.#remembered.get(this.#turn.entries) ?? []), ...omissionsOf(this.#confirmed)])
    for (const candidate of this.#candidates(failure, context, pointed)) {
      const fresh = candidate.filter(({ omissions }) => omissions.some((omission) => !known.has(omission)))
      const trial = [...this.#confirmed, ...fresh]
      const key = [...new Set([...known, ...omissionsOf(fresh)])].sort().join()
      if (fresh.length === 0 || this.#tried.has(key)) continue
      // An error that points at nothing may not come again, so the first trial repeats the request as it is.
      const repeats = this.#tried.size === 0 && pointed.length === 0 && failure.info === "other" && !failure.retryable
      this.#tried.add(repeats ? "" : key)
      this.#trial = repeats ? [] : trial
      return true
    }
    return false
  }

  #candidates(failure: ModelFailed, context: readonly ResponseItem[], pointed: ResponseItem[]): Suspects[][] {
    const { turnId } = this.#turn
    if (failure.info === "contextWindowExceeded") return likelyMedia(context).map((one) => [one])
    const usual = likely(context, pointed, failure.message)
    const stuck = unanswered(context, turnId)
    const rest = unlikely(context, turnId)
    const lastResorts = [usual, ...stuck.map((one) => [...usual, one]), [...usual, ...stuck, ...rest]]
    const named = pointedAt(context, pointed, failure.message, turnId).filter(
      ({ omissions }) => !this.#cleared.has(omissions.join()),
    )
    const alone = (all: Suspects[]): Suspects[][] => all.map((one) => [one])
    if (this.#tried.size >= MAX_TRIALS - LAST_RESORTS) return [...lastResorts, ...alone(named)]
    const first = this.#tried.size < MAX_POINTED_TRIALS ? [...named, ...usual] : [...usual, ...named]
    return [...alone([...first, ...stuck, ...rest]), ...lastResorts]
  }

  /** The provider took the latest request. */
  accepted(): void {
    if (this.#trial.length === 0) return
    const turn = this.#turn
    const present = new Set(turn.prompt().map(wholeItem))
    turn.write(this.#remembered.set([...this.#omissions()].filter((each) => present.has(itemOfOmission(each)))))
    const what = [...new Set(this.#trial.map((suspects) => suspects.what))].join(" and ")
    const message = `the provider refused the request, so the model is no longer shown ${what}: ${this.#first!.message}`
    turn.show({ type: "warning", turnId: turn.turnId, message })
  }

  #omissions(): Set<Omission> {
    return new Set([...(this.#remembered.get(this.#turn.entries) ?? []), ...omissionsOf(this.#trial)])
  }
}
