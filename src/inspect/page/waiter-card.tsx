// A waiter, with the means to answer it. What is to be approved is always shown in full.
import { useMutation } from "@tanstack/react-query"
import { Fragment, type MouseEvent, type ReactNode } from "react"
import { plain } from "../../history/projection/item-text.ts"
import type { Answer, Waiter } from "../../protocol/waiter.ts"
import { call } from "./connection.ts"
import { Elicitation, Questions, ToolResult, type Answering } from "./forms.tsx"
import { Diff, ThreadLinks } from "./item.tsx"
import { Age, Problem, timeOf } from "./parts.tsx"
import { refresh, useAllowed } from "./queries.ts"
import { Code, jsonText } from "./text.tsx"
import { subjectOf } from "./waiting.ts"

export function WaiterCard({ waiter, children }: { waiter: Waiter; children?: ReactNode }): ReactNode {
  const isAllowed = useAllowed("answer")
  const answering = useMutation({
    async mutationFn(answer: Answer) {
      const { status } = await call("answer", { waiterId: waiter.id, answer })
      if (status === "applied") return refresh()
      const fate = status === "cancelled" ? "it was cancelled" : "someone else had answered"
      // The card is about to be removed, so a message inside it would not be seen.
      alert(`Your answer did not count: ${fate}.`)
    },
  })
  const title = `Waiting for ${plain(subjectOf(waiter))}`
  return (
    <article className="waiter" aria-label={title}>
      <header>
        <h3>{title}</h3>
        <small>
          <Age ms={waiter.createdAtMs} />
          {waiter.deadlineAtMs !== null && ` · until ${timeOf(waiter.deadlineAtMs)}`}
        </small>
      </header>
      {children}
      {"reason" in waiter && waiter.reason && <p className="verbatim">{plain(waiter.reason)}</p>}
      <fieldset disabled={!isAllowed || answering.isPending}>
        <Request waiter={waiter} answer={answering.mutate} />
      </fieldset>
      {!isAllowed && <small>This console may not answer.</small>}
      <Problem message={answering.error?.message} />
    </article>
  )
}

function Request({ waiter, answer }: Answering & { waiter: Waiter }): ReactNode {
  // The second half of a double click would land on the card that has moved up in this one's place.
  const choose = (given: Answer) => (click: MouseEvent) => click.detail < 2 && answer(given)
  const choices = (answers: Record<string, Answer>): ReactNode => (
    <div className="choices">
      {Object.entries(answers).map(([label, given], at) => (
        <button key={label} className={at === 0 ? "button primary" : "button"} onClick={choose(given)}>
          {label}
        </button>
      ))}
    </div>
  )
  switch (waiter.kind) {
    case "approval":
      return (
        <>
          <Proposal waiter={waiter} />
          {choices({
            Approve: { decision: "accept" },
            "Approve for session": { decision: "acceptForSession" },
            Decline: { decision: "decline" },
            "Decline and stop": { decision: "cancel" },
          })}
        </>
      )
    case "permissions":
      return (
        <>
          <Code text={jsonText(waiter.permissions)} whole />
          {choices({
            "Grant for this turn": { permissions: waiter.permissions, scope: "turn" },
            "Grant for session": { permissions: waiter.permissions, scope: "session" },
            Deny: { permissions: {} },
          })}
        </>
      )
    case "userInput":
      return <Questions questions={waiter.questions} answer={answer} />
    case "dynamicTool":
      return <ToolResult input={waiter.input} answer={answer} />
    case "elicitation":
      return <Elicitation request={waiter.request} answer={answer} />
    case "agents":
      return <ThreadLinks ids={waiter.agentIds} />
    case "timer":
    case "signal":
      return null
  }
}

function Proposal({ waiter: { item, input } }: { waiter: Waiter & { kind: "approval" } }): ReactNode {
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
