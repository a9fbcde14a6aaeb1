// In plan mode the model puts its plan between two tags, and people see it as an item of its own.
const OPEN = "<proposed_plan>"
const CLOSE = "</proposed_plan>"

export const PLAN_INSTRUCTIONS = `You are planning, not doing: look at whatever you need, but change nothing.
Ask when a choice is the user's to make. Once the plan is settled, write it in Markdown between a line that holds only
${OPEN} and a line that holds only ${CLOSE}.`

type Piece = { kind: "text" | "plan"; delta: string }

/** Sorts streamed text into message and plan. The start of a line is held back while it may still become a tag. */
export class PlanSplitter {
  #kind: Piece["kind"] = "text"
  #held = ""
  #midLine = false

  push(delta: string): Piece[] {
    return delta.split(/(?<=\n)/).flatMap((part) => this.#take(part))
  }

  end(): Piece[] {
    const rest = this.#held
    this.#held = ""
    return rest && rest.trim() !== this.#tag() ? [{ kind: this.#kind, delta: rest }] : []
  }

  #tag(): string {
    return this.#kind === "text" ? OPEN : CLOSE
  }

  #take(part: string): Piece[] {
    const text = this.#held + part
    const endsLine = text.endsWith("\n")
    this.#held = ""
    if (!this.#midLine && !endsLine && this.#tag().startsWith(text.trim())) {
      this.#held = text
      return []
    }
    if (!this.#midLine && text.trim() === this.#tag()) {
      this.#kind = this.#kind === "text" ? "plan" : "text"
      return []
    }
    this.#midLine = !endsLine
    return [{ kind: this.#kind, delta: text }]
  }
}

export function splitPlan(whole: string): Record<Piece["kind"], string> {
  const splitter = new PlanSplitter()
  const parts = { text: "", plan: "" }
  for (const { kind, delta } of [...splitter.push(whole), ...splitter.end()]) parts[kind] += delta
  return parts
}
