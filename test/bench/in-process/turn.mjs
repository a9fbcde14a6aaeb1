// The turn that every side takes: a message, a tool call with 1 KB of output, and an answer in 20 deltas.
import { randomBytes } from "node:crypto"

/** Random hex deflates about as well as prose does. */
export const OUTPUT = process.env.BENCH_RANDOM_OUTPUT ? randomBytes(512).toString("hex") : "x".repeat(1024)
export const DELTAS = Array.from({ length: 20 }, () => "example ")
export const ANSWER = DELTAS.join("")
