import * as z from "zod"
import { method } from "../method.ts"

const PLATFORM_NAMES: Partial<Record<NodeJS.Platform, string>> = { darwin: "macos", win32: "windows" }

export const initialize = method(
  z.object({
    clientInfo: z.object({ name: z.string().max(512), version: z.string() }),
    capabilities: z.object({ optOutNotificationMethods: z.array(z.string()).nullish() }).nullish(),
  }),
  ({ clientInfo, capabilities }, { client, home }) => {
    client.identity = { name: clientInfo.name, optedOutOf: new Set(capabilities?.optOutNotificationMethods) }
    return {
      // Clients take any version number in here for Codex's, and refuse one that looks old.
      userAgent: "threadloom",
      codexHome: home,
      platformFamily: process.platform === "win32" ? "windows" : "unix",
      platformOs: PLATFORM_NAMES[process.platform] ?? process.platform,
    }
  },
)
