import { useMutation } from "@tanstack/react-query"
import { useState, type ReactNode } from "react"
import { call } from "./connection.ts"
import { Problem } from "./parts.tsx"
import { refresh, useAllowed } from "./queries.ts"

/** Sending the same draft again, after a lost connection, uses the same key and so counts once. */
const draftOf = (text: string): { text: string; key: string } => ({ text, key: crypto.randomUUID() })

/** Without a thread, the first message starts one. */
export function Composer({ threadId, isBusy = false }: { threadId: string | null; isBusy?: boolean }): ReactNode {
  const [maySend, mayInterrupt] = [useAllowed("send"), useAllowed("interrupt") && isBusy]
  const [draft, setDraft] = useState(() => draftOf(""))
  const sending = useMutation({
    async mutationFn() {
      const id = await call("send", { threadId, ...draft })
      setDraft((now) => (now === draft ? draftOf("") : now))
      if (threadId === null) location.hash = id
    },
  })
  const interrupting = useMutation({ mutationFn: () => call("interrupt", { threadId: threadId! }), onSuccess: refresh })
  const canSend = draft.text.trim() !== "" && !sending.isPending
  if (!maySend && !mayInterrupt) return null

  return (
    <footer className="composer">
      <Problem message={(sending.error ?? interrupting.error)?.message} />
      {maySend && (
        <textarea
          aria-label="Message"
          placeholder={isBusy ? "Add to the running turn" : "Send a message"}
          rows={1}
          autoFocus={threadId === null}
          value={draft.text}
          onChange={({ target }) => setDraft(draftOf(target.value))}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return
            event.preventDefault()
            if (canSend) sending.mutate()
          }}
        />
      )}
      {mayInterrupt && (
        <button className="button" disabled={interrupting.isPending} onClick={() => interrupting.mutate()}>
          Interrupt
        </button>
      )}
      {maySend && (
        <button className="button primary" disabled={!canSend} onClick={() => sending.mutate()}>
          Send
        </button>
      )}
    </footer>
  )
}
