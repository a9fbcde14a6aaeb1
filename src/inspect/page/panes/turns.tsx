// Turns of all threads, by status.
import { useState, type ReactNode } from "react"
import type { Metadata } from "../../../protocol/thread.ts"
import type { TurnState } from "../../../protocol/turn-record.ts"
import { TurnCard } from "../cards/turn-card.tsx"
import { useKept } from "../cards/use-kept.ts"
import { ListEnd } from "../parts.tsx"
import { entriesOf, useFoundTurns } from "../queries.ts"
import { ListHead, Pane, Select, useTenantFilter } from "./pane.tsx"

const STATUSES = {
  failed: "Failed",
  parked: "Parked",
  stranded: "Stranded",
  interrupted: "Interrupted",
  running: "Running",
  queued: "Queued",
}

export function Turns(): ReactNode {
  const [tenantInput, metadata] = useTenantFilter()
  const [status, setStatus] = useState<keyof typeof STATUSES>("failed")
  return (
    <Pane title="Turns">
      <div className="tools">
        {tenantInput}
        <Select label="Status" options={STATUSES} value={status} choose={setStatus} />
      </div>
      <FoundTurns key={JSON.stringify([status, metadata])} status={status} metadata={metadata} />
    </Pane>
  )
}

function FoundTurns(filter: { status: TurnState; metadata: Metadata | undefined }): ReactNode {
  const query = useFoundTurns(filter)
  const open = entriesOf(query)
  const [kept, clear] = useKept(open, ({ turn }) => turn.turnId)
  const count = `${open.length.toLocaleString()}${query.hasNextPage ? " so far" : ""}`
  return (
    <>
      <ListHead text={query.isSuccess ? `${count}, without those that were retried` : ""} clear={clear} />
      <div className="list" tabIndex={-1}>
        {kept.map(({ id, entry, isGone }, at) => (
          <TurnCard key={id} {...entry} position={at} isGone={isGone} />
        ))}
        <ListEnd query={query} ifEmpty={open.length === 0 && `No turn is ${filter.status}.`} />
      </div>
    </>
  )
}
