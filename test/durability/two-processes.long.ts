import { it } from "vitest"
import { shareTickets, SHARING } from "./two-processes.ts"

it.each(["sqlite", "rollout"])(`${SHARING} (%s)`, (kind) => shareTickets({ kind }))
