// No sandbox is enforced, so a person's approval stands in for it.
import type { TurnContext } from "../../protocol/settings.ts"

/** What must happen before a command runs or a patch is applied. */
export function approvalRequirementOf({ sandbox, approvalPolicy }: TurnContext): "none" | "approval" | "refusal" {
  if (sandbox === "danger-full-access") return approvalPolicy === "untrusted" ? "approval" : "none"
  return approvalPolicy === "never" ? "refusal" : "approval"
}

export const refusalOf = (what: "command" | "patch", { sandbox }: TurnContext): string =>
  `The ${what} was refused: under the ${sandbox} policy it needs approval, and this thread may not ask for any.`
