// An MCP server's question, as a form that is built from its schema and checked against it.
import type { ReactNode } from "react"
import { plain } from "../../../history/projection/item-text.ts"
import type { JsonObject } from "../../../protocol/json.ts"
import { JsonInput } from "../json-input.tsx"
import { Code } from "../text.tsx"
import { Choice, Form, type Answering } from "./forms.tsx"
import { fieldsOf, problemOf, textOf, valueOf, type Field } from "./schema-fields.ts"

const EXAMPLES: Record<string, string> = {
  email: "name@example.com",
  uri: "https://example.com",
  "date-time": "2030-01-31T09:00:00Z",
}

export function Elicitation({ request, answer }: Answering & { request: JsonObject }): ReactNode {
  const fields = fieldsOf(request.requestedSchema)

  function submit(data: FormData, form: HTMLFormElement): void {
    const content = fields.map((field, at) => {
      const value = valueOf(field, data.getAll(`field${at}`) as string[])
      ;(form.elements.namedItem(`field${at}`) as HTMLInputElement).setCustomValidity(problemOf(field, value))
      return [field.name, value] as const
    })
    if (form.reportValidity())
      answer({ action: "accept", ...(!request.url && { content: Object.fromEntries(content) }) })
  }
  return (
    <Form submit={submit} onInput={({ target }) => (target as HTMLInputElement).setCustomValidity("")}>
      <p className="verbatim">{plain(textOf(request.message))}</p>
      <Code text={textOf(request.url)} whole />
      {fields.map((field, at) => (
        <label key={at}>
          {plain(field.title)} <small>{plain(`${field.required ? "Required. " : ""}${field.description}`)}</small>
          <Input name={`field${at}`} field={field} />
        </label>
      ))}
      <div className="choices">
        <button className="button primary">Accept</button>
        <Choice onClick={() => answer({ action: "decline" })}>Decline</Choice>
        <Choice onClick={() => answer({ action: "cancel" })}>Dismiss</Choice>
      </div>
    </Form>
  )
}

function Input({ name, field: { input, schema, choices, title } }: { name: string; field: Field }): ReactNode {
  const { default: initial, format } = schema
  switch (input) {
    case "checkbox":
      return <input name={name} type="checkbox" defaultChecked={initial === true} />
    case "select":
    case "multiple": {
      const chosen = choices.flatMap(({ value }, at) => ([initial].flat().includes(value) ? [`${at}`] : []))
      return (
        <select name={name} multiple={input === "multiple"} defaultValue={input === "multiple" ? chosen : chosen[0]}>
          {input === "select" && <option />}
          {choices.map((choice, at) => (
            <option key={at} value={at}>
              {plain(choice.title)}
            </option>
          ))}
        </select>
      )
    }
    case "number":
      return <input name={name} type="number" step="any" defaultValue={typeof initial === "number" ? initial : ""} />
    case "text":
      return (
        <input
          name={name}
          type={format === "date" ? "date" : "text"}
          placeholder={EXAMPLES[textOf(format)]}
          defaultValue={textOf(initial)}
        />
      )
    case "json":
      return <JsonInput name={name} label={title} initial={initial} required={false} />
  }
}
