// A named agent as a tool: a workflow whose one operation is that agent's turn.
import * as z from "zod"
import { parse } from "../../protocol/parse.ts"
import { Definition, type Workflow } from "./workflow.ts"

const Input = z.object({ message: z.string().min(1).describe("The whole task: the agent sees nothing else") })
const Options = z.strictObject({ description: z.string().optional() })

/**
 * Lets the model put a task to one of the runtime's `agents`, in a thread of its own, and get its answer. The model is
 * told the agent's `description`, unless one is given here.
 *
 * @example
 * tools: { research: agentTool("researcher") }
 */
export function agentTool(
  agent: string,
  options: { description?: string } = {},
): Workflow<{ message: string }, string> {
  return new Definition({
    ...parse(Options, options, ""),
    agent: parse(z.string(), agent, "agent"),
    input: Input,
    run: (input, context) => context.agent(agent, (input as z.infer<typeof Input>).message, { agent }),
  }) as never
}
