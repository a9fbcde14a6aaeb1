// This test fails, since the tool ignores cancellation. It passes once the tool hands `signal` on to its work.
import { test } from "node:test"
import { setTimeout } from "node:timers/promises"
import { tool } from "threadloom"
import { lifecyclePaths } from "threadloom/testing"

const report = tool({ description: "Builds a report", run: () => setTimeout(1000, "Ready.") })

for (const { name, run } of lifecyclePaths({ tool: report, graceMs: 50 })) await test(name, run)
