// A loaded thread's model context.
import { promptItems } from "../../history/context/prompt.ts"
import { agentMessageOf } from "../../history/context/restore.ts"
import type { ResponseItem } from "../../protocol/response-item.ts"
import type { RolloutItem } from "../../protocol/rollout.ts"

export class Conversation {
  /** Of turns that are over, in the form that a provider accepts: it is not worked out again for each request. */
  #settled: ResponseItem[] = []
  #recent: ResponseItem[]

  constructor(logged: ResponseItem[]) {
    this.#recent = logged
  }

  get recent(): readonly ResponseItem[] {
    return this.#recent
  }

  logged(): ResponseItem[] {
    return this.#settled.concat(this.#recent)
  }

  prompt(): ResponseItem[] {
    return this.#settled.concat(promptItems(this.#recent))
  }

  /** Follows an item that has been stored. */
  add(item: RolloutItem): void {
    if (item.type === "response_item") this.#recent.push(item.payload)
    else if (item.type === "inter_agent_communication") this.#recent.push(agentMessageOf(item.payload))
    else if (item.type === "compacted") {
      this.#settled = []
      this.#recent = [...(item.payload.replacement_history ?? [])]
    } else if (item.type === "event_msg" && item.payload.type === "task_started") {
      for (const settled of promptItems(this.#recent)) this.#settled.push(settled)
      this.#recent = []
    }
  }
}
