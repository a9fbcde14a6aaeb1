import * as z from "zod"
import { method } from "../method.ts"

const PLATFORM_NAMES: Partial<Record<NodeJS.Platform, string>> = { darwin: "macos", win32: "windows" }

export const initialize = method(
  z.object({ clientInfo: z.object({ name: z.string(), version: z.string() }) }),
  (_, { home }) => ({
    // Clients take any version number in here for Codex's, and refuse one that looks old.
    userAgent: "threadloom",
    codexHome: home,
    platformFamily: process.platform === "win32" ? "windows" : "unix",
    platformOs: PLATFORM_NAMES[process.platform] ?? process.platform,
  }),
)
