import { readdirSync } from "node:fs"
import { join } from "node:path"

export const RELEASES = join(import.meta.dirname, "../../fixtures/releases")

/** Stands in a dump for the schema, which differs each time that it is loaded. */
export const DUMPED_SCHEMA = "threadloom_fixture"

export const releases = () => readdirSync(RELEASES).filter((name) => /^\d/.test(name))
