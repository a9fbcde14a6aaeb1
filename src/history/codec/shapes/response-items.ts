import * as z from "zod"
import {
  audioSource,
  imageSource,
  maybeText,
  oneOf,
  phase,
  present,
  searchAction,
  shapesOf,
  text,
  texts,
} from "./common.ts"

const inputs = { input_text: { text }, input_image: imageSource, input_audio: audioSource }
const encrypted = { encrypted_content: text }
export const outputParts = { ...inputs, encrypted_content: encrypted }

/** A part of another type, such as a refusal or a file, stays: its provider may want it back. */
const partsOf = (known: Parameters<typeof oneOf>[0]): z.ZodType =>
  z.array(z.union([oneOf(known), z.object({ type: text.refine((type) => !Object.hasOwn(known, type)) })]))

const output = z.union([text, partsOf(outputParts)])
const id = maybeText

export const responseItemShape = shapesOf({
  message: { id, role: text, content: partsOf({ ...inputs, output_text: { text } }), phase },
  agent_message: {
    id,
    author: text,
    recipient: text,
    content: z.array(oneOf({ input_text: { text }, encrypted_content: encrypted })),
  },
  reasoning: {
    id,
    summary: z.array(oneOf({ summary_text: { text } })),
    content: z.array(oneOf({ reasoning_text: { text }, text: { text } })).nullish(),
    encrypted_content: maybeText,
  },
  local_shell_call: {
    id,
    call_id: maybeText,
    status: text,
    action: oneOf({ exec: { command: texts, working_directory: maybeText } }),
  },
  function_call: { id, call_id: text, name: text, namespace: maybeText, arguments: text },
  function_call_output: { id, call_id: maybeText, output },
  custom_tool_call: { id, call_id: text, name: text, namespace: maybeText, input: text },
  custom_tool_call_output: { id, call_id: text, output },
  tool_search_call: { id, call_id: maybeText, execution: text, arguments: present },
  tool_search_output: { id, call_id: maybeText, status: text, execution: text, tools: z.array(z.unknown()) },
  web_search_call: { id, status: maybeText, action: searchAction.nullish() },
  image_generation_call: { id, status: text, revised_prompt: maybeText, result: text },
  compaction: { id, ...encrypted },
  compaction_summary: { id, ...encrypted },
  context_compaction: { id, encrypted_content: maybeText },
})
