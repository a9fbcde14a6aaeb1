// A thread goes on when its provider refuses something that no rule foresaw.
import { join } from "node:path"
import { createAnthropic } from "@ai-sdk/anthropic"
import { describe, expect, it, onTestFinished } from "vitest"
import { aiSdkModel, memoryStore, openRuntime, responsesModel, sqliteStore, tool } from "../../src/index.ts"
import { MAX_TRIALS } from "../../src/tasks/refusals.ts"
import { scratch } from "../store/support.ts"
import { functionCall, message, reasoning, responsesServer } from "../support/responses-server.ts"
import { anthropicServer } from "./anthropic-server.ts"

const picture = (name) => `data:image/png;base64,${Buffer.from(name).toString("base64")}`
const withPictures = (...urls) => [{ type: "text", text: "Look" }, ...urls.map((url) => ({ type: "image", url }))]
const refusal = (text = "No.", more = {}, status = 400) => ({ status, body: { error: { message: text, ...more } } })
const holds = (body, text) => JSON.stringify(body).includes(text)
const refusing =
  (text, reply = refusal()) =>
  (body) =>
    holds(body, text) && reply

/** `provider.rule` gives a refusal or nothing. Accepted requests get `provider.replies`, and then "Fine". */
async function begin({ store = memoryStore(), functionsOnly = false } = {}) {
  const provider = { rule: () => undefined, replies: [], refused: 0, accepted: undefined }
  const server = await responsesServer((body) => {
    const refused = provider.rule(body)
    if (refused) return (provider.refused++, refused)
    provider.accepted = body
    return provider.replies.shift() ?? "Fine"
  })
  onTestFinished(server.close)
  const modelNamed = (model) => responsesModel({ model, baseURL: server.url, functionsOnly, retryDelayMs: 0 })
  const read = tool({ description: "Reads", run: () => "FORBIDDEN page" })
  const open = async () => {
    const runtime = await openRuntime({
      store,
      model: modelNamed("a"),
      models: { b: modelNamed("b") },
      tools: { read },
    })
    onTestFinished(() => runtime.close())
    return runtime
  }
  const runtime = await open()
  const thread = await runtime.start()
  return { provider, runtime, thread, open, ask: (input) => ask(thread, input) }
}

async function ask(thread, input) {
  const warnings = []
  const turn = await thread.send(input)
  for await (const event of turn.events()) if (event.type === "warning") warnings.push(event.message)
  return { ...(await turn.result()), warnings }
}

describe("a picture that the provider refuses", () => {
  it.each([
    ["without a word of why", refusal()],
    ["with status 422", refusal("No.", {}, 422)],
    ["with status 500", refusal("failed to load image", {}, 500)],
    ["with status 403", refusal("Your input was flagged", {}, 403)],
    ["with status 500 and a position", refusal("No.", { param: "input[2]" }, 500)],
    ["inside the stream, as the server's error", { fail: { code: "server_error", message: "png: invalid format" } }],
    ["inside the stream", { fail: { code: "invalid_image", message: "No." } }],
  ])("%s is the only one left out, and both the model and the user are told", async (_, reply) => {
    const { provider, ask, runtime, thread } = await begin()
    await ask(withPictures(picture("old")))
    provider.rule = refusing(picture("bad"), reply)

    const { status, warnings } = await ask(withPictures(picture("good"), picture("bad")))
    expect([status, warnings]).toEqual(["completed", [expect.stringContaining("no longer shown an attachment")]])
    const shown = [picture("old"), picture("good"), "An image was left out"]
    expect(shown.filter((text) => holds(provider.accepted, text))).toEqual(shown)
    expect(holds(await runtime.read(thread.id, { includeTurns: true }), picture("bad"))).toBe(true)
  })

  it("is remembered over a restart, for that model only", async () => {
    const { provider, ask: send, runtime, thread, open } = await begin({ store: sqliteStore(join(scratch(), "t.db")) })
    provider.rule = (body) => body.model === "a" && refusing(picture("bad"))(body)
    await send(withPictures(picture("bad")))
    await runtime.close()

    const resumed = await (await open()).resume(thread.id)
    expect([(await ask(resumed, "Again")).warnings, provider.refused]).toEqual([[], 2])
    await resumed.configure({ model: "b" })
    await ask(resumed, "And you?")
    expect(holds(provider.accepted, picture("bad"))).toBe(true)
  })

  it("is found by its link, among others that still work", async () => {
    const { provider, ask } = await begin()
    const links = [1, 2, 3, 4, 5].map((n) => `https://files.test/${n}.png`)
    for (const link of links) await ask(withPictures(link))
    provider.rule = refusing(links[3], refusal(`Cannot fetch ${links[3]}.`))
    await ask("Go on")
    expect(links.filter((link) => holds(provider.accepted, link))).toEqual(links.toSpliced(3, 1))
  })

  it.each([
    ["link", (link) => `Cannot fetch ${link}.`],
    ["position", (_, at) => `Invalid 'input[0].content[${at + 1}].image_url'.`],
  ])("is found by its %s among many of one message, and so is the next", async (_, textOf) => {
    const { provider, ask } = await begin()
    const links = [1, 2, 3, 4, 5, 6, 7].map((n) => `https://files.test/${n}.png`)
    provider.rule = (body) => {
      const at = [1, 5].find((each) => holds(body, links[each]))
      return at && refusal(textOf(links[at], at))
    }
    await ask(withPictures(...links))
    expect(links.filter((link) => !holds(provider.accepted, link))).toEqual([links[1], links[5]])
  })

  it("costs only its neighbour among ten, if the provider does not say which it is", async () => {
    const { provider, ask } = await begin()
    const pictures = Array.from({ length: 10 }, (_, n) => picture(`number ${n}`))
    provider.rule = refusing(pictures[7])
    await ask(withPictures(...pictures))
    expect(pictures.filter((url) => !holds(provider.accepted, url))).toEqual(pictures.slice(6, 8))
  })

  it("does not stop a compaction", async () => {
    const { provider, ask, thread } = await begin()
    await ask(withPictures(picture("bad")))
    provider.rule = refusing(picture("bad"))
    expect((await (await thread.compact()).result()).status).toBe("completed")
  })

  it("is found where Anthropic points", async () => {
    const server = await anthropicServer(({ messages }) => {
      const at = messages.findIndex((each) => holds(each, "YmFk"))
      if (at < 0 || messages.length < 7) return { steps: ["Fine"] }
      return { status: 400, error: { type: "invalid_request_error", message: `messages.${at}.content.1: No.` } }
    })
    const model = aiSdkModel(createAnthropic({ baseURL: server.url, apiKey: "test" })("claude-sonnet-4-5"))
    await using runtime = await openRuntime({ store: memoryStore(), model })
    const thread = await runtime.start({ developerInstructions: "Be brief" })
    for (const name of ["one", "two", "bad", "six"]) await ask(thread, withPictures(picture(name)))
    const images = server.requests
      .at(-1)
      .body.messages.flatMap(({ content }) => content.flatMap(({ source }) => source ?? []))
    expect([images.map(({ data }) => atob(data)), server.requests.length]).toEqual([["one", "two", "six"], 5])
  })
})

it("pictures that add up to too many bytes go oldest first, and text is compacted", async () => {
  const { provider, ask } = await begin()
  const [first, second, third] = ["a", "b", "c"].map((letter) => picture(letter.repeat(3000)))
  provider.rule = (body) => JSON.stringify(body).length > 11_000 && refusal("Too large", {}, 413)
  for (const url of [first, second, third]) await ask(withPictures(url))
  expect([first, second, third].map((url) => holds(provider.accepted, url))).toEqual([false, true, true])

  provider.replies.push("long ".repeat(3000))
  await ask("Write")
  expect((await ask("Go on")).items.map(({ type }) => type)).toContain("contextCompaction")
})

it("reasoning of another account is left out all at once, and later reasoning is sent", async () => {
  const { provider, ask } = await begin()
  for (const n of [1, 2, 3]) {
    provider.replies.push([reasoning("Hm", `old-${n}`), "Fine"])
    await ask("Think")
  }
  provider.rule = refusing('"old-')
  provider.replies.push([reasoning("Hm", "new"), "Fine"])
  await ask("Think")
  await ask("Go on")
  expect(provider.accepted.input.flatMap(({ encrypted_content }) => encrypted_content ?? [])).toEqual(["new"])
  expect([provider.refused, provider.accepted.instructions]).toEqual([
    2,
    expect.stringContaining("reasoning was left out"),
  ])
})

it("a field that the provider points at costs no text", async () => {
  const { provider, ask } = await begin()
  provider.replies.push({ ...message("Remember me"), novel: true })
  await ask("Hello")
  provider.rule = refusing('"novel"', refusal("Unknown parameter", { param: "input[1].novel" }))
  expect([(await ask("Go on")).status, holds(provider.accepted, "Remember me")]).toEqual(["completed", true])
})

it("a call that the provider points at is left out, and the model still gets what it gave", async () => {
  const { provider, ask } = await begin()
  provider.replies.push([functionCall("read", { odd: 1 }), functionCall("read")])
  provider.rule = refusing("odd", refusal("No.", { param: "input[1].arguments" }))
  expect((await ask("Read")).status).toBe("completed")
  expect(provider.accepted.input.map(({ type }) => type)).toEqual([
    "message",
    "function_call",
    "function_call_output",
    "message",
  ])
  expect(holds(provider.accepted.input[3], "FORBIDDEN page")).toBe(true)
})

it("refusals of several kinds are overcome in one turn", async () => {
  const { provider, ask } = await begin()
  provider.replies.push([reasoning("Hm", "sealed"), { type: "novel_call", id: "n1" }, "Kept"])
  await ask(withPictures(picture("bad")))
  provider.rule = (body) => ["sealed", 'novel_call",', picture("bad")].some((text) => holds(body, text)) && refusal()
  expect([(await ask("Go on")).status, holds(provider.accepted, "Kept")]).toEqual(["completed", true])
})

it.each([
  ["a message", "FORBIDDEN words", []],
  ["a tool's output", "Read", [functionCall("read")]],
])("%s that is refused without a position costs only its own turn", async (_, input, replies) => {
  const { provider, ask } = await begin()
  await ask("Remember me")
  provider.rule = refusing("FORBIDDEN")
  provider.replies.push(...replies)
  expect((await ask(input)).error.message).toBe("400 No.")
  expect([(await ask("Go on")).status, holds(provider.accepted, "Remember me")]).toEqual(["completed", true])
})

describe("what the provider refuses in every earlier turn", () => {
  const pointingAt = (isRefused) => (body) => {
    const at = body.input.findIndex(isRefused)
    return at >= 0 && refusal("No.", { param: `input[${at}]` })
  }
  const isOldCall = ({ type }) => type === "function_call"

  it.each([
    ["a usual field", pointingAt(({ phase }) => phase), "completed"],
    ["a call", pointingAt(isOldCall), "completed"],
    ["a call, in a word", (body) => body.input.some(isOldCall) && refusal("Unexpected role 'tool'"), "completed"],
    ["a usual field without a position", refusing('"phase"'), "failed"],
    ["a call without a position", (body) => body.input.some(isOldCall) && refusal(), "failed"],
  ])("costs no text and at most one turn: %s", async (_, rule, status) => {
    const { provider, ask } = await begin()
    const answers = [1, 2, 3, 4, 5, 6, 7, 8].map((n) => `Answer ${n}`)
    for (const answer of answers) {
      provider.replies.push(functionCall("read"), { ...message(answer), phase: "final_answer" })
      await ask("Read")
    }
    provider.rule = rule
    expect([(await ask("First")).status, (await ask("Second")).status]).toEqual([status, "completed"])
    expect([...answers, "First"].filter((text) => !holds(provider.accepted, text))).toEqual([])
  })
})

it.each([
  ["a refused message after it", "FORBIDDEN", true],
  ["its own refusal", "Quill", false],
])("a summary is left out only if nothing else helps: %s", async (_, refused, isKept) => {
  const { provider, ask, thread } = await begin()
  await ask("Pick a name")
  provider.replies.push("The name is Quill")
  await (await thread.compact()).result()
  provider.rule = refusing(refused)
  expect([(await ask("FORBIDDEN")).status, (await ask("Go on")).status]).toEqual(["failed", "completed"])
  expect(holds(provider.accepted, "Quill")).toBe(isKept)
})

describe("an error that the input has not caused", () => {
  async function withSuspects() {
    const begun = await begin()
    for (const n of [1, 2, 3, 4, 5, 6, 7, 8]) {
      begun.provider.replies.push([reasoning("Hm", `sealed-${n}`), { type: "novel_call" }, "Fine"])
      await begun.ask(withPictures(picture(`p${n}`), `https://files.test/${n}`))
    }
    return begun
  }

  it("ends after a bounded search, which leaves nothing out for good", async () => {
    const { provider, ask } = await withSuspects()
    provider.rule = () => refusal(`Wrong at input[${provider.refused * 4}]`)
    expect((await ask(withPictures(picture("x"), picture("y")))).status).toBe("failed")
    expect(provider.refused).toBeLessThanOrEqual(MAX_TRIALS + 1)

    provider.rule = () => undefined
    await ask("Go on")
    expect(holds(provider.accepted, "left out")).toBe(false)
  })

  it.each([refusal("The image worker is restarting", {}, 500), refusal("Timeout while downloading the image")])(
    "is retried before anything is left out: $body.error.message",
    async (error) => {
      const { provider, ask } = await begin()
      provider.rule = () => provider.refused < 2 && error
      expect(await ask(withPictures(picture("good")))).toMatchObject({ status: "completed", warnings: [] })
    },
  )

  it("costs nothing if it comes only once", async () => {
    const { provider, ask } = await begin()
    provider.rule = () => provider.refused === 0 && refusal()
    expect(await ask(withPictures(picture("good")))).toMatchObject({ status: "completed", warnings: [] })
  })

  it("starts no search if it is about the key, the quota or a setting", async () => {
    const { provider, ask } = await withSuspects()
    const errors = [
      refusal("No.", {}, 401),
      refusal("No.", {}, 402),
      refusal("No.", {}, 403),
      refusal("No.", { code: "insufficient_quota" }, 429),
      refusal("Your credit balance is too low."),
      refusal("API key not valid."),
      refusal("No.", { param: "temperature" }),
      refusal("No.", { param: "prompt_cache_key" }),
      refusal("No.", { param: "tools[0].parameters.properties.url" }),
      refusal("max_tokens: 100000 > 64000"),
      refusal("tools.0.custom.input_schema: No."),
      refusal("No.", { code: "model_not_found" }, 404),
    ]
    for (const error of errors) {
      provider.rule = () => error
      await ask("Go on")
    }
    expect(provider.refused).toBe(errors.length)
  })
})

it.each([true, false])(
  "a sealed compaction that cannot be read is made anew (functionsOnly: %s)",
  async (functionsOnly) => {
    const { provider, ask } = await begin({ functionsOnly })
    provider.replies.push(["The name is Quill", { type: "compaction", encrypted_content: "sealed" }], "Named Quill")
    provider.rule = refusing('"sealed"')
    await ask("Pick a name")
    const { status, warnings } = await ask("Which was it?")
    expect([status, warnings]).toEqual(["completed", [expect.stringContaining("summarized anew")]])
    expect(["Named Quill", "Which was it?"].map((text) => holds(provider.accepted, text))).toEqual([true, true])
  },
)
