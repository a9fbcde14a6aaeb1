// One item of a transcript.
import { createContext, memo, use, useState, type ReactNode } from "react"
import {
  declinedText,
  describeChange,
  duration,
  inputText,
  mcpOutput,
  oneLine,
  outputText,
  plain,
  toolName,
} from "../../../history/projection/item-text.ts"
import { describeOperation, type OperationText } from "../../../history/projection/operation-text.ts"
import type { Json } from "../../../protocol/json.ts"
import type { ThreadItem } from "../../../protocol/thread-item.ts"
import { hrefOf } from "../route.ts"
import { Code, Diff, jsonText, Prose } from "../text.tsx"

const SUBJECT_CHARS = 200

/** The thread's working folder. Paths inside it are shown without it. */
export const Folder = createContext("")

/** `isAwaited`: the item has not started, because its waiter is still open. */
export const Item = memo(function Item({ item, isAwaited }: { item: ThreadItem; isAwaited: boolean }): ReactNode {
  const folder = use(Folder)
  const short = (path: string): string =>
    folder && path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path
  const status = isAwaited ? "waiting" : (declinedText(item) ?? ("status" in item ? item.status : "completed"))
  const facts = { status, durationMs: "durationMs" in item ? item.durationMs : null }
  switch (item.type) {
    case "userMessage":
      return <p className="user verbatim">{plain(item.content.map(inputText).join("\n"))}</p>
    case "agentMessage":
      return (
        <>
          {item.agent && <small>{oneLine(item.agent)}</small>}
          <Prose text={item.text} />
        </>
      )
    case "plan":
      return <Prose text={item.text} />
    case "exitedReviewMode":
      return <Prose text={item.review} />
    case "reasoning": {
      const text = (item.summary.length > 0 ? item.summary : item.content).join("\n\n").trim()
      const gist = text.split("\n", 1)[0]!.replaceAll("**", "")
      return text && <Step verb="Thought" subject={gist} isProse detail={<Prose text={text} />} />
    }
    case "commandExecution": {
      const isCut = item.command.length > 60 || item.command.includes("\n")
      const detail = (
        <>
          {isCut && <Code text={`$ ${item.command}`} />}
          <Code text={item.aggregatedOutput ?? ""} />
        </>
      )
      const outcome = item.exitCode ? `exit ${item.exitCode}` : status
      return (
        <Step {...facts} verb="$" subject={item.command} status={outcome} detail={detail} startsOpen={!isAwaited} />
      )
    }
    case "fileChange":
      return item.changes.map((change, at) => {
        const [verb, subject] = describeChange({ ...change, path: short(change.path) })
        const detail = <Diff change={change} />
        return (
          <Step
            key={at}
            {...facts}
            verb={status === "completed" ? verb : "Change"}
            subject={subject}
            detail={detail}
            startsOpen={!isAwaited}
          />
        )
      })
    case "mcpToolCall":
      return <Call {...facts} name={`${item.server}.${item.tool}`} input={item.arguments} output={mcpOutput(item)} />
    case "dynamicToolCall": {
      const operation = describeOperation(item)
      if (operation) return <Operation {...operation} durationMs={item.durationMs} />
      const name = toolName(item.namespace, item.tool)
      const output = item.contentItems?.map((part) => (part.type === "inputText" ? part.text : "[media]")).join("\n")
      return <Call {...facts} name={name} input={item.arguments} output={output ?? ""} />
    }
    case "functionCallOutput":
      return (
        <Step
          verb="Output of"
          subject={toolName(item.namespace, item.name)}
          detail={<Code text={outputText(item)} />}
        />
      )
    case "collabAgentToolCall": {
      const errors = Object.values(item.agentsStates).filter((agent) => agent.status === "errored")
      const detail = (
        <>
          <Code text={item.prompt ?? ""} />
          <Code text={errors.map(({ message }) => message).join("\n")} />
          <ThreadLinks ids={item.receiverThreadIds} />
        </>
      )
      const outcome = errors.length > 0 ? "a sub-agent failed" : status
      return <Step {...facts} verb="Agents" subject={item.tool} status={outcome} detail={detail} startsOpen />
    }
    case "subAgentActivity":
      return (
        <Step
          verb="Agent"
          subject={`${item.agentPath} ${item.kind}`}
          detail={<ThreadLinks ids={[item.agentThreadId]} />}
        />
      )
    case "webSearch":
      return <Step verb="Searched the web" subject={item.query} isProse />
    case "imageView":
      return <Step verb="Viewed" subject={short(item.path)} />
    case "imageGeneration":
      return <Step {...facts} verb="Generated an image" subject={item.savedPath ?? item.revisedPrompt ?? ""} />
    case "sleep":
      return <Step {...facts} verb="Waited" />
    case "hookPrompt":
      return <Step verb="Hook" detail={<Code text={item.fragments.map(({ text }) => text).join("\n")} />} />
    case "enteredReviewMode":
      return <Step verb="Began a review" subject={item.review} isProse />
    case "contextCompaction":
      return <Step verb="Compacted the context" />
  }
})

const ThreadLinks = ({ ids }: { ids: readonly string[] }): ReactNode =>
  ids.map((id) => (
    <a key={id} className="link" href={hrefOf(id)}>
      {id}
    </a>
  ))

type Facts = { status?: string; durationMs?: number | null }

function Call({ name, input, output, ...facts }: Facts & { name: string; input: Json; output: string }): ReactNode {
  const detail = (
    <>
      <Code text={jsonText(input)} />
      <Code text={output} />
    </>
  )
  return (
    <Step {...facts} verb={name} subject={typeof input === "string" ? input : JSON.stringify(input)} detail={detail} />
  )
}

function Operation({ detail, agentId, ...heading }: OperationText & Facts): ReactNode {
  const shown = (detail || agentId) && (
    <>
      <Code text={detail} />
      <ThreadLinks ids={agentId ? [agentId] : []} />
    </>
  )
  return <Step {...heading} isProse detail={shown} startsOpen={heading.status === "failed"} />
}

interface StepProps extends Facts {
  verb: string
  subject?: string
  isProse?: boolean
  detail?: ReactNode
  startsOpen?: boolean
}

function Step({
  verb,
  subject = "",
  status = "completed",
  durationMs,
  isProse,
  detail,
  startsOpen = false,
}: StepProps): ReactNode {
  const [choice, choose] = useState<boolean>()
  const line = oneLine(subject.slice(0, SUBJECT_CHARS))
  const isOpen = choice ?? startsOpen
  const tone = status === "inProgress" ? "working" : /^(waiting|declined)/.test(status) ? "asking" : "failed"
  return (
    <div className="step">
      <button disabled={!detail} aria-expanded={detail ? isOpen : undefined} onClick={() => choose(!isOpen)}>
        <b>{plain(verb)}</b>
        <span className={isProse ? "subject" : "subject mono"} title={line}>
          {line}
        </span>
        {status !== "completed" && (
          <span className={`status ${tone}`}>{status === "inProgress" ? "running" : status}</span>
        )}
        {!!durationMs && <small>{duration(durationMs)}</small>}
      </button>
      {isOpen && detail}
    </div>
  )
}
