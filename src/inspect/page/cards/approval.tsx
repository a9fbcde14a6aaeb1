// An approval. What is to be approved is always shown in full.
import { Fragment, useState, type ReactNode } from "react"
import { plain } from "../../../history/projection/item-text.ts"
import type { Json } from "../../../protocol/json.ts"
import type { Waiter } from "../../../protocol/waiter.ts"
import { JsonInput } from "../json-input.tsx"
import { Code, Diff, jsonText } from "../text.tsx"
import { Choice, Form, type Answering } from "./forms.tsx"

type Asked = { waiter: Waiter & { kind: "approval" } }

export function Approval({ waiter, answer }: Answering & Asked): ReactNode {
  const [reason, setReason] = useState("")
  const [isCorrecting, setCorrecting] = useState(false)
  const decline = (decision: "decline" | "cancel"): void => answer({ decision }, reason.trim() || undefined)
  const approve = (data: FormData): void =>
    answer({ decision: "accept", ...(isCorrecting && { input: JSON.parse(data.get("input") as string) as Json }) })
  return (
    <>
      <Proposal waiter={waiter} />
      {/* Outside the form, so that Enter after a reason to decline does not approve. */}
      <input
        aria-label="Reason"
        placeholder="If you decline, tell the model why"
        value={reason}
        onChange={({ target }) => setReason(target.value)}
      />
      <Form submit={approve}>
        {isCorrecting && <JsonInput name="input" label="Corrected input" initial={waiter.input} required />}
        <div className="choices">
          <button className="button primary">Approve</button>
          <Choice disabled={isCorrecting} onClick={() => answer({ decision: "acceptForSession" })}>
            Approve for session
          </Choice>
          <Choice onClick={() => decline("decline")}>Decline</Choice>
          <Choice onClick={() => decline("cancel")}>Decline and stop</Choice>
          {waiter.callId !== null && waiter.input !== null && (
            <Choice aria-pressed={isCorrecting} onClick={() => setCorrecting(!isCorrecting)}>
              Correct
            </Choice>
          )}
        </div>
      </Form>
    </>
  )
}

function Proposal({ waiter: { item, input } }: Asked): ReactNode {
  if (item.type === "commandExecution") {
    return (
      <>
        <small className="mono">in {plain(item.cwd)}</small>
        <Code text={`$ ${item.command}`} whole />
      </>
    )
  }
  if (item.type !== "fileChange") return input !== null && <Code text={jsonText(input)} whole />
  return item.changes.map((change, at) => (
    <Fragment key={at}>
      <small className="mono">{plain(`${change.kind.type} ${change.path}`)}</small>
      <Diff change={change} whole />
    </Fragment>
  ))
}
