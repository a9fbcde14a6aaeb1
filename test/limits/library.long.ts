import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import { describe, expect, it } from "vitest"
import { folder } from "../support/runtime.ts"
import { sample } from "./sample.ts"

describe.each(sample(["sqlite"], ["sqlite", "rollout"]))("with a heap of 256 MB and the %s store", (kind) => {
  it.each(
    sample(
      ["the largest local file", "many queued images"],
      [
        ["the largest images", "completed"],
        ["the largest local file", "completed"],
        ["many queued images", "QueueFull"],
        ["five large images", "InvalidInput"],
        ["the most wrong values", "InvalidInput"],
      ],
    ),
  )("a message of %s is %s, and the thread takes the next", async (name, outcome) => {
    const args = ["--max-old-space-size=256", join(import.meta.dirname, "library/host.mjs"), name, kind, folder()]
    expect((await promisify(execFile)(process.execPath, args)).stdout).toBe(`${outcome} completed\n`)
  })
})
