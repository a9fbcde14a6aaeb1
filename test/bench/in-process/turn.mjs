// The turn that every side takes: a message, a tool call with 1 KB of output, and an answer in 20 deltas.
export const OUTPUT = "x".repeat(1024)
export const DELTAS = Array.from({ length: 20 }, () => "example ")
export const ANSWER = DELTAS.join("")
