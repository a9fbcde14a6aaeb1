import { expect, it } from "vitest"
import { resolveStatus } from "../../src/history/projection/status.ts"

const ACTIVE = { type: "active", activeFlags: [] }
const ASKING = { type: "active", activeFlags: ["waitingOnApproval", "waitingOnUserInput"] }

const resolved = (agent, status) =>
  resolveStatus({ holder: "self", openTurn: null, waiters: [] }, { status, hasTurn: agent === "running" }).status

it.each(["idle", "notLoaded"])("a running agent makes a thread active whose watch still says %s", (type) => {
  expect(resolved("running", { type })).toEqual(ACTIVE)
})

it.each([{ type: "systemError" }, ASKING])("a running agent takes nothing from the status %j", (watched) => {
  expect(resolved("running", watched)).toEqual(watched)
})

it.each([{ type: "idle" }, { type: "systemError" }, ACTIVE])("an agent at rest leaves the status %j", (watched) => {
  expect(resolved("completed", watched)).toEqual(watched)
})
