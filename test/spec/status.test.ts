import { expect, it } from "vitest"
import { threadStatus } from "../../src/history/status.ts"

const ACTIVE = { type: "active", activeFlags: [] }
const ASKING = { type: "active", activeFlags: ["waitingOnApproval", "waitingOnUserInput"] }

const resolved = (agent, watched) =>
  threadStatus({
    holder: "self",
    openTurn: null,
    waiters: [],
    agentStatus: { type: agent },
    watched,
  })

it.each(["idle", "notLoaded"])("a running agent makes a thread active whose watch still says %s", (type) => {
  expect(resolved("running", { type })).toEqual(ACTIVE)
})

it.each([{ type: "systemError" }, ASKING])("a running agent takes nothing from the status %j", (watched) => {
  expect(resolved("running", watched)).toEqual(watched)
})

it.each([{ type: "idle" }, { type: "systemError" }, ACTIVE])("an agent at rest leaves the status %j", (watched) => {
  expect(resolved("completed", watched)).toEqual(watched)
})
