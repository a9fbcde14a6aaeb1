import { useState, type ReactNode } from "react"
import { oneLine } from "../../../history/projection/item-text.ts"
import { Problem, Reading, useTyped } from "../parts.tsx"
import { useUsage } from "../queries.ts"
import { Pane, Select } from "./pane.tsx"

const DAY_MS = 86_400_000
const PERIODS = { "1": "Last 24 hours", "7": "Last 7 days", "30": "Last 30 days", all: "All time" }
const COLUMNS = { inputTokens: "Input", cachedInputTokens: "Cached", outputTokens: "Output", totalTokens: "Total" }

export function Usage(): ReactNode {
  const [groupInput, typed] = useTyped("tenant")
  const [days, setDays] = useState<keyof typeof PERIODS>("30")
  const groupBy = typed || "tenant"
  const {
    data: rows,
    error,
    isPending,
    isFetching,
    refetch,
  } = useUsage(groupBy, days === "all" ? null : +days * DAY_MS)
  return (
    <Pane title="Usage">
      <div className="tools">
        <input aria-label="Group by" placeholder="A metadata key, or model" {...groupInput} />
        <Select label="Period" options={PERIODS} value={days} choose={setDays} />
        <button className="button" disabled={isFetching} onClick={() => void refetch()}>
          Refresh
        </button>
      </div>
      <div className="list" tabIndex={-1}>
        {isPending && <Reading />}
        {rows?.length === 0 && <p className="empty">No turns in that time.</p>}
        {!!rows?.length && (
          <table>
            <thead>
              <tr>
                {[oneLine(groupBy), "Turns", ...Object.values(COLUMNS)].map((heading, at) => (
                  <th key={at}>{heading}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {rows.map(({ group, turns, usage }, at) => (
                <tr key={at}>
                  <td>{group === null ? <small>none</small> : oneLine(group)}</td>
                  <td data-label="Turns">{turns.toLocaleString()}</td>
                  {Object.entries(COLUMNS).map(([column, label]) => (
                    <td key={column} data-label={label}>
                      {usage[column as keyof typeof COLUMNS].toLocaleString()}
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        )}
        <Problem message={error?.message} />
      </div>
    </Pane>
  )
}
