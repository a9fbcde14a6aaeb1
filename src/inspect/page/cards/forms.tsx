// The means to answer questions, requests for permissions and calls of a client's tool.
import { useState, type ComponentProps, type ReactNode } from "react"
import { plain } from "../../../history/projection/item-text.ts"
import type { Json, JsonObject } from "../../../protocol/json.ts"
import type { Answer, Question } from "../../../protocol/waiter.ts"
import { Code, jsonText } from "../text.tsx"

export interface Answering {
  answer: (answer: Answer, reason?: string) => void
}

type Submit = (data: FormData, form: HTMLFormElement) => void

/** The browser calls `submit` only when every field is valid. */
export const Form = ({ submit, ...form }: { submit: Submit } & ComponentProps<"form">): ReactNode => (
  <form
    {...form}
    onSubmit={(event) => {
      event.preventDefault()
      submit(new FormData(event.currentTarget, event.nativeEvent.submitter), event.currentTarget)
    }}
  />
)

/** A button that does not submit its form. */
export const Choice = (props: ComponentProps<"button">): ReactNode => (
  <button className="button" type="button" {...props} />
)

export function Questions({ questions, answer }: Answering & { questions: Question[] }): ReactNode {
  function submit(data: FormData): void {
    // A question has either a chosen option or typed words, and never both.
    const given = (at: number): string[] => (data.getAll(`${at}`) as string[]).filter(Boolean)
    answer({ answers: Object.fromEntries(questions.map(({ id }, at) => [id, { answers: given(at) }])) })
  }
  return (
    <Form submit={submit}>
      {questions.map((question, at) => (
        <QuestionField key={at} name={`${at}`} {...question} />
      ))}
      <div className="choices">
        <button className="button primary">Answer</button>
      </div>
    </Form>
  )
}

function QuestionField({ name, question, options, isOther, isSecret }: Question & { name: string }): ReactNode {
  const [{ chosen, typed }, give] = useState<{ chosen?: number; typed: string }>({ typed: "" })
  const takesWords = isOther || !options?.length
  return (
    <fieldset>
      <legend className="verbatim">{plain(question)}</legend>
      {options?.map(({ label, description }, at) => (
        <label key={at} className="option">
          <input
            type="radio"
            name={name}
            value={label}
            required={typed === ""}
            checked={chosen === at}
            onChange={() => give({ chosen: at, typed: "" })}
          />{" "}
          {plain(label)} <small>{plain(description)}</small>
        </label>
      ))}
      {takesWords && (
        <input
          name={name}
          type={isSecret ? "password" : "text"}
          autoComplete="off"
          placeholder={options?.length ? "Something else" : "Your answer"}
          aria-label={question}
          required={chosen === undefined}
          pattern=".*\S.*"
          value={typed}
          onChange={({ target }) => give({ typed: target.value })}
        />
      )}
    </fieldset>
  )
}

export const Permissions = ({ permissions, answer }: Answering & { permissions: JsonObject }): ReactNode => (
  <>
    <Code text={jsonText(permissions)} whole />
    <div className="choices">
      <Choice className="button primary" onClick={() => answer({ permissions, scope: "turn" })}>
        Grant for this turn
      </Choice>
      <Choice onClick={() => answer({ permissions, scope: "session" })}>Grant for session</Choice>
      <Choice onClick={() => answer({ permissions: {} })}>Deny</Choice>
    </div>
  </>
)

export function ToolResult({ input, answer }: Answering & { input: Json }): ReactNode {
  const submit = (data: FormData): void =>
    answer({
      success: data.get("outcome") === "success",
      contentItems: [{ type: "inputText", text: data.get("text") as string }],
    })
  return (
    <Form submit={submit}>
      <Code text={jsonText(input)} whole />
      <textarea name="text" rows={2} placeholder="What the tool returns" aria-label="Result" required />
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
