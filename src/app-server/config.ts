// The home's config.toml. Keys that are not named here are ignored, so Codex's own file will do.
import { readFile } from "node:fs/promises"
import { join } from "node:path"
import { parse } from "smol-toml"
import * as z from "zod"
import { InvalidInput, messageOf } from "../protocol/errors.ts"

const configSchema = z.object({ model_provider: z.string().min(1).default("openai") })

export type Config = z.infer<typeof configSchema>

export async function readConfig(home: string): Promise<Config> {
  const file = join(home, "config.toml")
  try {
    return configSchema.parse(parse(new TextDecoder().decode(await readFile(file))))
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return configSchema.parse({})
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error)
    throw new InvalidInput({ field: file, problem })
  }
}
