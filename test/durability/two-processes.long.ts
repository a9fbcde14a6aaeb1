import { it } from "vitest"
import { shareTickets } from "./two-processes.ts"

it.each(["sqlite", "rollout"])(
  "two processes answer and signal each other's runs, and share one concurrency (%s)",
  (kind) => shareTickets({ kind }),
)
