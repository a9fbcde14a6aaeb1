// 200 turns of three tenants fail in an outage, and are found and retried.
import { expect } from "vitest"
import { ModelFailed, scriptedModel } from "../../src/index.ts"
import { outputsOf } from "../support/agents.ts"
import { lines, spyTool } from "../support/runtime.ts"

const TENANTS = ["acme", "globex", "initech"]
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0)

export function outage() {
  const [work, reported] = [spyTool(), { acme: 0, globex: 0, initech: 0 }]
  let isDown = true
  const model = scriptedModel((request) => {
    const [tenant, number] = request.input[0].content[0].text.split(" ")
    const hasCalled = outputsOf(request).length > 0
    // Half of the turns fail at their first request, and half after their tool has run.
    if (isDown && (hasCalled || number % 2))
      return new ModelFailed({ message: "down", info: "serverOverloaded", retryable: true })
    reported[tenant] += 100 + Number(number)
    return [hasCalled ? "Done" : { tool: "work" }, { usage: { inputTokens: 100, outputTokens: Number(number) } }]
  })

  async function failAndRetry(runtime) {
    const sinceMs = Date.now()
    const asked = Array.from({ length: 200 }, async (_, number) => {
      const tenant = TENANTS[number % 3]
      return (await (await runtime.start({ metadata: { tenant } })).send(`${tenant} ${number}`)).result()
    })
    expect(new Set((await Promise.all(asked)).map(({ status }) => status))).toEqual(new Set(["failed"]))
    isDown = false

    const retried = []
    for (const tenant of TENANTS) {
      let cursor
      do {
        const page = await runtime.findTurns({ status: "failed", metadata: { tenant }, sinceMs, cursor })
        for (const { threadId, turnId, error } of page.data) {
          expect(error.message).toBe("down")
          retried.push(runtime.resume(threadId).then((thread) => thread.retry(turnId, { key: turnId })))
        }
        cursor = page.nextCursor
      } while (cursor)
    }
    const histories = (await Promise.all(retried)).map(async (turn) => {
      await turn.result()
      const { turns } = await runtime.read(turn.threadId, { includeTurns: true })
      return lines(turns.flatMap(({ items }) => items))
        .join()
        .replace(/user: \w+ \d+/, "user")
    })
    expect(await Promise.all(histories)).toEqual(Array(200).fill("user,work: completed,agent: Done"))
    expect(work.runs).toHaveLength(200)
    const rows = await runtime.usage({ groupBy: "tenant" })
    expect(Object.fromEntries(rows.map(({ group, usage }) => [group, usage.totalTokens]))).toEqual(reported)
    expect(sum(rows.map(({ turns }) => turns))).toBe(400)
    expect(await runtime.usage({ groupBy: "model" })).toMatchObject([
      { group: "scripted", usage: { totalTokens: sum(Object.values(reported)) } },
    ])
  }
  return { options: { model, tools: { work } }, failAndRetry }
}
