// What the tools that come with Threadloom share: time limits, and checked arguments.
import * as z from "zod"
import { argumentsOf, checked } from "../call-item.ts"
import { sealed, type Prepared, type Tool, type ToolHandler, type ToolInvocation } from "../handler.ts"
import { shapeOf } from "../schema.ts"

/** A timer set for longer than this fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1

export const milliseconds = z.int().min(1).max(LONGEST_TIMER_MS)

interface Definition<Input> extends Pick<ToolHandler, "exclusive" | "usesWorkspace" | "feedsCommands" | "corrected"> {
  description: string
  input: z.ZodType<Input>
  prepare: (input: Input, invocation: ToolInvocation) => Prepared | Promise<Prepared>
}

export const builtinTool = <Input>(definition: Definition<Input>): Tool => sealed(functionTool(definition))

export function functionTool<Input>(definition: Definition<Input>): (name: string) => ToolHandler {
  const { description, input, prepare, ...traits } = definition
  const shape = shapeOf(input, "input")
  return (name) => ({
    spec: { type: "function", name, description, parameters: shape.jsonSchema, strict: false },
    ...traits,
    prepare: async (invocation) => prepare(await checked(shape, argumentsOf(invocation.call)), invocation),
  })
}
