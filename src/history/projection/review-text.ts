import type { ReviewFinding, ReviewOutput } from "../../protocol/turn-item.ts"
import { trim } from "../codec/user-input.ts"

/** A review's result as clients show it. The layout and the fixed words are part of the protocol. */
export function reviewText(output: ReviewOutput | null | undefined): string {
  const findings = output?.findings ?? []
  const heading = findings.length === 1 ? "Review comment:" : "Full review comments:"
  const comments = findings.length === 0 ? "" : [heading, ...findings.map(findingText)].join("\n\n")
  const sections = [output?.overall_explanation ?? "", comments].map(trim).filter((section) => section !== "")
  return sections.join("\n\n") || "Reviewer failed to output a response."
}

function findingText({ title, body, code_location: { absolute_file_path, line_range } }: ReviewFinding): string {
  const lines = body.split(/\r?\n/)
  if (lines.at(-1) === "") lines.pop()
  return [`- ${title} — ${absolute_file_path}:${line_range.start}-${line_range.end}`, ...lines].join("\n  ")
}
