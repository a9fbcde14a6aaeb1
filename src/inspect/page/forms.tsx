// The waiters whose answer has to be typed.
import type { ReactNode } from "react"
import { plain } from "../../history/projection/item-text.ts"
import type { Json, JsonObject } from "../../protocol/json.ts"
import type { Answer, Question } from "../../protocol/waiter.ts"
import { Code, jsonText } from "./text.tsx"

export interface Answering {
  answer: (answer: Answer) => void
}

type Submit = (valueOf: (name: string) => string, valuesOf: (name: string) => string[]) => void

function Form({ submit, children }: { submit: Submit; children: ReactNode }): ReactNode {
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault()
        const data = new FormData(event.currentTarget, event.nativeEvent.submitter)
        const valuesOf = (name: string): string[] => data.getAll(name) as string[]
        submit((name) => valuesOf(name)[0] ?? "", valuesOf)
      }}
    >
      {children}
    </form>
  )
}

export function Questions({ questions, answer }: Answering & { questions: Question[] }): ReactNode {
  function submit(valueOf: (name: string) => string): void {
    const given = (at: number): string[] => [valueOf(`typed${at}`) || valueOf(`chosen${at}`)].filter(Boolean)
    answer({ answers: Object.fromEntries(questions.map(({ id }, at) => [id, { answers: given(at) }])) })
  }
  return (
    <Form submit={submit}>
      {questions.map(({ question, options, isOther, isSecret }, at) => (
        <fieldset key={at}>
          <legend className="verbatim">{plain(question)}</legend>
          {options?.map(({ label, description }, number) => (
            <label key={number} className="option">
              <input type="radio" name={`chosen${at}`} value={label} /> {plain(label)}{" "}
              <small>{plain(description)}</small>
            </label>
          ))}
          {(isOther || !options?.length) && (
            <input
              name={`typed${at}`}
              type={isSecret ? "password" : "text"}
              autoComplete="off"
              placeholder={options?.length ? "Something else" : "Your answer"}
              aria-label={question}
            />
          )}
        </fieldset>
      ))}
      <div className="choices">
        <button className="button primary">Answer</button>
      </div>
    </Form>
  )
}

export function ToolResult({ input, answer }: Answering & { input: Json }): ReactNode {
  const submit = (valueOf: (name: string) => string): void =>
    answer({ success: valueOf("outcome") === "success", contentItems: [{ type: "inputText", text: valueOf("text") }] })
  return (
    <Form submit={submit}>
      <Code text={jsonText(input)} whole />
      <textarea name="text" rows={2} placeholder="What the tool returns" aria-label="Result" />
      <div className="choices">
        <button className="button primary" name="outcome" value="success">
          Return
        </button>
        <button className="button" name="outcome" value="failure">
          Return as an error
        </button>
      </div>
    </Form>
  )
}

/** The parts of an MCP elicitation that are shown. */
interface Asked {
  message?: string
  url?: string
  requestedSchema?: { properties?: Record<string, Property>; required?: string[] }
}

interface Property extends Choices {
  type?: string
  title?: string
  description?: string
  default?: Json
  items?: Choices
}

interface Choices {
  enum?: string[]
  oneOf?: { const: string }[]
  anyOf?: { const: string }[]
}

const choicesOf = (field: Choices): string[] | undefined =>
  field.enum ?? (field.oneOf ?? field.anyOf)?.map((choice) => choice.const)

export function Elicitation({ request, answer }: Answering & { request: JsonObject }): ReactNode {
  const { message = "", url, requestedSchema: { properties = {}, required = [] } = {} } = request as Asked
  const fields = Object.entries(properties)

  function submit(valueOf: (name: string) => string, valuesOf: (name: string) => string[]): void {
    const content = fields.flatMap(([name, { type }]): [string, Json][] => {
      const text = valueOf(name)
      if (type === "boolean") return [[name, text !== ""]]
      if (text === "") return []
      return [[name, type === "array" ? valuesOf(name) : type === "number" || type === "integer" ? Number(text) : text]]
    })
    answer({ action: "accept", content: Object.fromEntries(content) })
  }
  return (
    <Form submit={submit}>
      <p className="verbatim">{plain(message)}</p>
      {url && <Code text={url} whole />}
      {fields.map(([name, property]) => (
        <label key={name}>
          {plain(property.title ?? name)} <small>{plain(property.description ?? "")}</small>
          <Field name={name} property={property} required={required.includes(name)} />
        </label>
      ))}
      <div className="choices">
        <button className="button primary">Accept</button>
        <button className="button" type="button" onClick={() => answer({ action: "decline" })}>
          Decline
        </button>
      </div>
    </Form>
  )
}

function Field({ property, ...input }: { name: string; property: Property; required: boolean }): ReactNode {
  const { type, items } = property
  if (type === "boolean") return <input name={input.name} type="checkbox" defaultChecked={property.default === true} />
  const defaultValue = property.default as string | undefined
  const choices = choicesOf(items ?? property)
  if (choices) {
    return (
      <select {...input} multiple={type === "array"} defaultValue={defaultValue}>
        {(type === "array" ? choices : ["", ...choices]).map((choice) => (
          <option key={choice} value={choice}>
            {plain(choice)}
          </option>
        ))}
      </select>
    )
  }
  const isNumber = type === "number" || type === "integer"
  return (
    <input
      {...input}
      type={isNumber ? "number" : "text"}
      step={type === "number" ? "any" : 1}
      defaultValue={defaultValue}
    />
  )
}
