import { expect, it } from "vitest"
import { responsesModel } from "../../src/index.ts"
import { responsesServer } from "../support/responses-server.ts"
import { openThread } from "../support/runtime.ts"
import { tracing } from "../telemetry/sdk.ts"

it("the span of a model call has the provider's id for the response", async () => {
  const { named } = tracing()
  await using server = await responsesServer(["Hi"])
  const { thread } = await openThread([], { model: responsesModel({ model: "m", baseURL: server.url, apiKey: null }) })
  await (await thread.send("Go")).result()

  expect(named("chat m")[0].attributes["gen_ai.response.id"]).toMatch(/^resp_/)
})
