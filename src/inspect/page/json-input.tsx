import type { ReactNode } from "react"
import type { Json } from "../../protocol/json.ts"

interface Props {
  name: string
  label: string
  initial: Json | undefined
  required: boolean
}

/** Its form cannot be submitted while it holds anything but JSON. */
export const JsonInput = ({ label, initial, ...input }: Props): ReactNode => (
  <textarea
    {...input}
    className="mono"
    aria-label={label}
    spellCheck={false}
    defaultValue={JSON.stringify(initial, null, 2)}
    onChange={({ target }) => target.setCustomValidity(problemOf(target.value))}
  />
)

function problemOf(text: string): string {
  try {
    if (text !== "") JSON.parse(text)
    return ""
  } catch (error) {
    return `This is not JSON: ${(error as Error).message}`
  }
}
