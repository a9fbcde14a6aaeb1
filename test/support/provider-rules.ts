// What providers refuse in a request, from their documentation and from the errors that their users have reported.
// The wording is not theirs, except for the position that an error points at.

export type ResponsesServerKind = "openai" | "llama.cpp" | "vllm"

const NAME = /^[\w-]{1,128}$/
const listOf = (value) => (Array.isArray(value) ? value : [])
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value)
const hasHalfPair = (value) => /(?<!\\)(\\\\)*\\ud[89a-f]/.test(JSON.stringify(value))

function parsed(text) {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

/** The first problem of a list of `[isFaulty, problem]`. */
const firstOf = (checks) => checks.find(([isFaulty]) => isFaulty)?.[1]

function firstIn(values, problemOf) {
  for (const [at, value] of values.entries()) {
    const problem = problemOf(value, at)
    if (problem) return problem
  }
}

const hasObjectRoot = (schema) => schema?.type === "object" && !["oneOf", "anyOf", "allOf"].some((key) => key in schema)

function isClosed(schema) {
  if (!isObject(schema)) return true
  const names = Object.keys(schema.properties ?? {})
  const isWhole = schema.additionalProperties === false && names.every((name) => schema.required?.includes(name))
  const inner = [schema.items, ...Object.values({ ...schema.properties, ...schema.$defs }), ...listOf(schema.anyOf)]
  return (schema.type !== "object" || isWhole) && !schema.oneOf && inner.every(isClosed)
}

const isCall = ({ type = "" }) => /^(function|custom_tool|tool_search)_call$/.test(type)
const isOutput = ({ type = "" }) => type.endsWith("_output")
const isModels = (item) => item !== undefined && (item.role ? item.role === "assistant" : !isOutput(item))

function itemProblem(item, at, input, kind) {
  const [before, after] = [input.slice(0, at), input.slice(at + 1)]
  const parts = listOf(item.content ?? item.output)
  const images = parts.filter(({ type }) => type === "input_image")
  const isPaired = (others, isKind) => others.some((other) => isKind(other) && other.call_id === item.call_id)
  const everywhere = [
    ["provider_metadata" in item || "internal_chat_message_metadata_passthrough" in item, "unknown field"],
    [item.id?.length > 64 || item.call_id?.length > 64, "id too long"],
    [item.id && before.some(({ id }) => id === item.id), "id used twice"],
    [isCall(item) && item.call_id && isPaired(before, isCall), "call id used twice"],
    [isCall(item) && item.call_id && !isPaired(after, isOutput), "call without output"],
    [isOutput(item) && item.execution !== "server" && !isPaired(before, isCall), "output without call"],
    [/^(function|custom_tool)_call$/.test(item.type) && !NAME.test(item.name), "bad name"],
    [item.type === "function_call" && !isObject(parsed(item.arguments)), "arguments are no object"],
    [item.type === "function_call" && hasHalfPair(parsed(item.arguments) ?? ""), "half a surrogate pair"],
    [item.type === "reasoning" && !isModels(after.find(({ type }) => type !== "reasoning")), "reasoning alone"],
    [item.type === "message" && item.content.length === 0, "empty message"],
    [item.type === "message" && parts.some(({ type }) => (type === "output_text") !== isModels(item)), "wrong part"],
    [images.some(({ image_url }) => /^data:(?![^,]*;base64,.)/.test(image_url)), "empty image"],
  ]
  const local = [
    [!/^(message|reasoning|function_call(_output)?)$/.test(item.type), "unknown type"],
    [item.namespace, "unknown field"],
    [images.some(({ image_url }) => !image_url), "image without a URL"],
  ]
  const byKind = {
    openai: [
      [item.type === "reasoning" && (item.content?.length > 0 || !item.encrypted_content), "reasoning not sealed"],
      [item.type === "image_generation_call" && (!item.result || "action" in item), "not an input"],
    ],
    "llama.cpp": [
      ...local,
      [isOutput(item) && parts.some(({ type }) => type !== "input_text"), "output is not text"],
      [item.type === "reasoning" && !item.content?.length && !item.encrypted_content, "reasoning without content"],
      [after.length === 0 && item.role === "assistant", "ends with the assistant"],
    ],
    vllm: [...local, [images.some(({ detail }) => !detail), "image without detail"]],
  }
  return firstOf([...everywhere, ...(byKind[kind] ?? [])])
}

/** Without `kind`, only what every kind of server refuses. */
export function responsesRefusal(body, kind?: ResponsesServerKind) {
  const tools = listOf(body.tools)
  const functions = tools.flatMap((tool) => tool.tools ?? tool).filter(({ type }) => type === "function")
  const format = body.text?.format
  const [param, message] =
    firstOf([
      [hasHalfPair(body), [null, "half a surrogate pair"]],
      [!functions.every(({ name, parameters }) => NAME.test(name) && hasObjectRoot(parameters)), ["tools", "bad tool"]],
      [kind && kind !== "openai" && tools.some(({ type }) => type !== "function"), ["tools", "not a function"]],
      [format?.strict && !(hasObjectRoot(format.schema) && isClosed(format.schema)), ["text.format", "not strict"]],
    ]) ??
    firstIn(listOf(body.input), (item, at) => {
      const problem = itemProblem(item, at, body.input, kind)
      return problem && [`input[${at}]`, problem]
    }) ??
    []
  return message && { status: 400, body: { error: { type: "invalid_request_error", param, message } } }
}

const IMAGE_STARTS = { "image/png": "iVBOR", "image/jpeg": "/9j/", "image/gif": "R0lG", "image/webp": "UklG" }

function blockProblem(block, at, messages) {
  const blocks = (index) => listOf(messages[index]?.content)
  const { type, source } = block
  const calls = messages.flatMap((_, index) => blocks(index)).filter(({ id }) => id && id === block.id)
  const knownStarts = Object.entries(IMAGE_STARTS).filter(([, start]) => source?.data?.startsWith(start))
  return (
    firstOf([
      [type === "text" && !block.text.trim(), "blank text"],
      [type === "image" && source.type === "base64" && !source.data, "empty image"],
      [type === "image" && knownStarts.some(([mediaType]) => mediaType !== source.media_type), "wrong media type"],
      [type === "thinking" && !block.signature, "no signature"],
      [type === "tool_use" && !(/^[\w-]+$/.test(block.id) && NAME.test(block.name)), "bad id or name"],
      [type === "tool_use" && !isObject(block.input), "input is no object"],
      [type === "tool_use" && calls.length > 1, "id used twice"],
      [type === "tool_use" && !blocks(at + 1).some((next) => next.tool_use_id === block.id), "call without result"],
      [type === "tool_result" && !blocks(at - 1).some(({ id }) => id === block.tool_use_id), "result without call"],
      [type === "tool_result" && block.is_error && !block.content?.length, "empty error"],
    ]) ?? firstIn(listOf(block.content), (inner) => blockProblem(inner, at, messages))
  )
}

export function anthropicRefusal(body) {
  const { messages } = body
  const message =
    firstOf([
      [hasHalfPair(body), "half a surrogate pair"],
      [
        !listOf(body.tools).every((tool) => NAME.test(tool.name) && hasObjectRoot(tool.input_schema)),
        "tools: bad tool",
      ],
      [messages[0]?.role !== "user" || messages.at(-1).role !== "user", "the user must speak first and last"],
    ]) ??
    firstIn(messages, ({ content }, at) => {
      const lastResult = content.findLastIndex(({ type }) => type === "tool_result")
      const problem = firstOf([
        [content.length === 0, "no content"],
        [content.slice(0, lastResult + 1).some(({ type }) => type !== "tool_result"), "results must come first"],
      ])
      const found = problem ?? firstIn(content, (block) => blockProblem(block, at, messages))
      return found && `messages.${at}: ${found}`
    })
  return message && { status: 400, error: { type: "invalid_request_error", message } }
}

/** OpenAI's chat API, and the servers that copy it. Gives the problem. */
export function chatProblem({ messages }, callId = /^.{1,40}$/) {
  let owed = []
  const used = new Set()
  const problem = firstIn(messages, ({ role, content, tool_calls = [], tool_call_id }) => {
    const found = firstOf([
      [role === "tool" ? !owed.includes(tool_call_id) : owed.length > 0, "calls and results do not match"],
      [role === "tool" && /base64|image-data/.test(content), "media as text"],
      [tool_calls.some(({ id }) => !callId.test(id) || used.size === used.add(id).size), "bad call id"],
      [tool_calls.some((call) => !NAME.test(call.function.name)), "bad name"],
      [tool_calls.some((call) => !isObject(parsed(call.function.arguments))), "arguments are no object"],
    ])
    owed = role === "tool" ? owed.filter((id) => id !== tool_call_id) : tool_calls.map(({ id }) => id)
    return found
  })
  return (
    problem ??
    firstOf([
      [hasHalfPair(messages), "half a surrogate pair"],
      [messages.at(-1).role === "assistant", "ends with the assistant"],
    ])
  )
}
