import type { ReactNode } from "react"
import { duration, inputText, oneLine } from "../../../history/projection/item-text.ts"
import type { Firing, Schedule } from "../../../runtime/api.ts"
import { ListEnd, timeOf } from "../parts.tsx"
import { entriesOf, useSchedules } from "../queries.ts"
import { hrefOf } from "../route.ts"
import { Pane, useTenantFilter } from "./pane.tsx"

export function Schedules(): ReactNode {
  const [tenantInput, metadata] = useTenantFilter()
  const query = useSchedules(metadata)
  const schedules = entriesOf(query)
  return (
    <Pane title="Schedules">
      <div className="tools">{tenantInput}</div>
      <div className="list" tabIndex={-1}>
        {schedules.map((schedule) => (
          <article key={schedule.id} className="card" aria-label={schedule.id}>
            <h3>{oneLine(schedule.id)}</h3>
            <dl>
              <dt>When</dt>
              <dd>{timingOf(schedule)}</dd>
              <dt>What</dt>
              <dd>
                {oneLine(workOf(schedule).slice(0, 300))}, in{" "}
                {schedule.threadId ? <a href={hrefOf(schedule.threadId)}>its thread</a> : "a new thread"}
              </dd>
              <dt>Next</dt>
              <dd>{schedule.nextAtMs === null ? "Never" : timeOf(schedule.nextAtMs)}</dd>
              <dt>Last</dt>
              <dd>{schedule.last ? <LastFiring last={schedule.last} /> : "Not yet"}</dd>
            </dl>
          </article>
        ))}
        <ListEnd query={query} ifEmpty={schedules.length === 0 && "No schedules."} />
      </div>
    </Pane>
  )
}

function timingOf({ cron, timeZone = "UTC", everyMs, atMs }: Schedule): string {
  if (cron) return `${cron} (${timeZone})`
  return everyMs ? `Every ${duration(everyMs)}` : `Once, at ${timeOf(atMs!)}`
}

function workOf({ run, send = "" }: Schedule): string {
  if (run) return `Runs ${run.task}`
  return `Sends “${typeof send === "string" ? send : send.map(inputText).join(" ")}”`
}

function LastFiring({ last }: { last: Firing }): ReactNode {
  const time = timeOf(last.atMs)
  if (last.status === "fired") return <a href={hrefOf(last.threadId, last)}>Fired at {time}</a>
  return last.status === "skipped" ? `Skipped at ${time}` : oneLine(`Failed at ${time}: ${last.error}`)
}
