import { useChat } from "@ai-sdk/react"
import { isToolUIPart, type UIMessage } from "ai"
import { useEffect } from "react"
import { createRoot } from "react-dom/client"

type Message = UIMessage<{ status: string }>

// The chat's id is in the address, so a reload finds it again.
location.hash ||= crypto.randomUUID()
const id = location.hash.slice(1)

function Chat() {
  const { messages, setMessages, resumeStream, sendMessage, addToolApprovalResponse, status, error, clearError } =
    useChat<Message>({ id })

  async function load() {
    const stored: Message[] = await (await fetch(`/api/chat/${id}/messages`)).json()
    setMessages(stored)
    return stored.at(-1)?.metadata?.status
  }
  // The turn may end between the two requests. Then there is no stream, and only the history has the rest.
  async function rejoin() {
    clearError()
    if ((await load()) !== "inProgress") return
    await resumeStream()
    await load()
  }
  async function decide(approvalId: string, approved: boolean) {
    await addToolApprovalResponse({ id: approvalId, approved })
    await sendMessage()
  }
  useEffect(() => void rejoin(), [])

  return (
    <>
      {messages.map(({ id, role, parts }) => (
        <section key={id} aria-label={role}>
          <b>{role === "user" ? "You" : "Support"}</b>
          {parts.map((part, at) => {
            if (part.type === "text") return <p key={at}>{part.text}</p>
            if (!isToolUIPart(part)) return null
            const answer = (approved: boolean) => decide(part.approval!.id, approved)
            return (
              <fieldset key={at}>
                {part.type} {JSON.stringify(part.input)}: {part.state}{" "}
                {part.state === "approval-requested" && (
                  <>
                    <button onClick={() => void answer(true)}>Approve</button>{" "}
                    <button onClick={() => void answer(false)}>Decline</button>
                  </>
                )}
              </fieldset>
            )
          })}
        </section>
      ))}
      {error && (
        <p role="alert">
          {error.message} <button onClick={() => void rejoin()}>Reconnect</button>
        </p>
      )}
      <form action={(form) => void sendMessage({ text: form.get("text") as string })}>
        <input name="text" aria-label="Message" placeholder="Order 7 never came" required />{" "}
        {status === "streaming" ? (
          <button type="button" onClick={() => void fetch(`/api/chat/${id}/stop`, { method: "POST" })}>
            Stop
          </button>
        ) : (
          <button>Send</button>
        )}
      </form>
    </>
  )
}

createRoot(document.querySelector("main")!).render(<Chat />)
