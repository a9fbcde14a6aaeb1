// The means to cancel or retry one turn, and to signal a run.
import { useMutation } from "@tanstack/react-query"
import { useState, type ReactNode } from "react"
import { inputText, plain } from "../../../history/projection/item-text.ts"
import type { Waiter } from "../../../protocol/waiter.ts"
import { Choice, Form } from "../cards/forms.tsx"
import { call } from "../connection.ts"
import { JsonInput } from "../json-input.tsx"
import { Problem, showModal } from "../parts.tsx"
import { refresh, useAllowed, usePending } from "../queries.ts"
import { useSettling } from "../use-settling.ts"

interface TurnButtonProps {
  action: "cancel" | "retry"
  threadId: string
  turnId: string
  /** Among others of its kind. */
  position?: number
  children: string
}

/** Give it the turn's id as its key, so that the button for the next turn is a new one. */
export function TurnButton({ action, position, children, ...target }: TurnButtonProps): ReactNode {
  const settling = useSettling(position)
  const { mutate, isPending, isSuccess, error } = useMutation({
    mutationFn: (): Promise<unknown> => call(action, target),
    onSuccess: () => void refresh(),
  })
  return (
    <div className={`turn-button ${settling}`}>
      <Choice disabled={isPending || isSuccess} onClick={() => mutate()}>
        {children}
      </Choice>
      <Problem message={error?.message} />
    </div>
  )
}

/** The input that the runtime has accepted, and that the model has yet to read. */
export function PendingInputs({ threadId }: { threadId: string }): ReactNode {
  const { data = [] } = usePending(threadId)
  const mayCancel = useAllowed("interrupt")
  return data.map((pending) => (
    <div key={pending.id} className="pending">
      <p className="verbatim">
        {plain(pending.type === "task" ? `Run ${pending.task}` : pending.input.map(inputText).join("\n"))}
      </p>
      <div className="choices">
        <small>{pending.type === "steering" ? "Accepted, and not yet read" : "Queued"}</small>
        {/* Any row may shift when one comes or goes. */}
        {mayCancel && pending.type !== "steering" && (
          <TurnButton action="cancel" threadId={threadId} turnId={pending.turnId} position={data.length}>
            Cancel
          </TurnButton>
        )}
      </div>
    </div>
  ))
}

/** `waits` suggest the topic. */
export function SignalButton({ threadId, waits }: { threadId: string; waits: readonly Waiter[] }): ReactNode {
  // One key for each opening of the dialog, so that a signal that is sent again counts once.
  const [key, setKey] = useState<string | null>(null)
  const topics = waits.flatMap((wait) => (wait.kind === "signal" ? (wait.topics ?? [wait.topic]) : []))
  return (
    <>
      <Choice onClick={() => setKey(crypto.randomUUID())}>Signal</Choice>
      {key && (
        <dialog
          className="signal"
          aria-label="Send a signal"
          ref={showModal}
          tabIndex={-1}
          onClose={() => setKey(null)}
        >
          <SignalForm threadId={threadId} signalKey={key} topics={[...new Set(topics)]} />
        </dialog>
      )}
    </>
  )
}

function SignalForm({
  threadId,
  signalKey,
  topics,
}: {
  threadId: string
  signalKey: string
  topics: string[]
}): ReactNode {
  const [suggested] = useState(topics.length === 1 ? topics[0] : "")
  const sending = useMutation({
    async mutationFn(data: FormData) {
      const [topic, payload] = [data.get("topic") as string, JSON.parse(data.get("payload") as string)]
      await call("signal", { threadId, topic, payload, key: signalKey })
    },
  })
  return (
    <Form submit={(data) => sending.mutate(data)}>
      <h3>Send a signal</h3>
      <fieldset disabled={sending.isPending || sending.isSuccess}>
        <input name="topic" aria-label="Topic" placeholder="Topic" list="topics" required defaultValue={suggested} />
        <datalist id="topics">
          {topics.map((topic) => (
            <option key={topic} value={topic} />
          ))}
        </datalist>
        <JsonInput name="payload" label="Payload" initial={{}} required />
      </fieldset>
      <Problem message={sending.error?.message} />
      <p aria-live="polite">{sending.isSuccess && "Stored. A run gets it when it receives that topic."}</p>
      <div className="choices">
        <button className="button primary" disabled={sending.isPending || sending.isSuccess}>
          Send the signal
        </button>
        <Choice onClick={({ currentTarget }) => currentTarget.closest("dialog")!.close()}>Close</Choice>
      </div>
    </Form>
  )
}
