// What a thread may reach. A log can come from anywhere, so the access that it names is only ever a wish.
import type { SandboxMode, ThreadSettings } from "../protocol/settings.ts"

export type Access = Pick<ThreadSettings, "sandbox" | "approvalPolicy" | "tools">

const WIDTH: Record<SandboxMode, number> = { "read-only": 0, "workspace-write": 1, "danger-full-access": 2 }

export const accessOf = ({ sandbox, approvalPolicy, tools }: Partial<ThreadSettings>): Partial<Access> => ({
  ...(sandbox !== undefined && { sandbox }),
  ...(approvalPolicy !== undefined && { approvalPolicy }),
  ...(tools !== undefined && { tools }),
})

/** Of the approval policies only `untrusted` is narrower than the others: `never` refuses what `on-request` asks about. */
export function withinAccess<Settings extends Access>(settings: Settings, most: Access): Settings {
  const { sandbox, approvalPolicy, tools } = settings
  return {
    ...settings,
    sandbox: WIDTH[sandbox] > WIDTH[most.sandbox] ? most.sandbox : sandbox,
    approvalPolicy: most.approvalPolicy === "untrusted" ? "untrusted" : approvalPolicy,
    tools: most.tools && tools ? tools.filter((name) => most.tools?.includes(name)) : (most.tools ?? tools),
  }
}
