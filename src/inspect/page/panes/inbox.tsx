import { useState, type ReactNode } from "react"
import type { InboxFilter } from "../../console/wire.ts"
import { Whose } from "../cards/card.tsx"
import { useKept } from "../cards/use-kept.ts"
import { WaiterCard } from "../cards/waiter-card.tsx"
import { ListEnd } from "../parts.tsx"
import { entriesOf, useWaiterCount, useWaiters } from "../queries.ts"
import { remembered, useRemembered } from "../remembered.ts"
import { ListHead, Pane, Select, useTenantFilter } from "./pane.tsx"

const KINDS = {
  "": "All kinds",
  approval: "Approvals",
  userInput: "Questions",
  permissions: "Permissions",
  dynamicTool: "Client tools",
  elicitation: "MCP forms",
}

export function Inbox(): ReactNode {
  const [tenantInput, metadata] = useTenantFilter()
  const [kind, setKind] = useState<keyof typeof KINDS>("")
  const name = useRemembered((context) => context.name)
  const filter = { metadata, kind: kind || undefined }
  return (
    <Pane title="Inbox">
      <div className="tools">
        {tenantInput}
        <Select label="Kind" options={KINDS} value={kind} choose={setKind} />
        <input
          aria-label="Your name"
          placeholder="Your name"
          title="It is stored with your answers"
          maxLength={100}
          value={name}
          onChange={({ target }) => remembered.trigger.named({ name: target.value })}
        />
      </div>
      <Waiters key={JSON.stringify(filter)} filter={filter} />
    </Pane>
  )
}

function Waiters({ filter }: { filter: InboxFilter }): ReactNode {
  const query = useWaiters(filter)
  const open = entriesOf(query)
  const [kept, clear] = useKept(open, ({ waiter }) => waiter.id)
  const count = useWaiterCount(filter)
  return (
    <>
      <ListHead text={count === undefined ? "" : `${count.toLocaleString()} waiting`} clear={clear} />
      <div className="list" tabIndex={-1}>
        {kept.map(({ id, entry: { waiter, thread }, isGone }, at) => (
          <WaiterCard key={id} waiter={waiter} position={at} isGone={isGone} heading={<Whose thread={thread} />} />
        ))}
        <ListEnd query={query} ifEmpty={open.length === 0 && "Nothing is waiting for an answer."} />
      </div>
    </>
  )
}
