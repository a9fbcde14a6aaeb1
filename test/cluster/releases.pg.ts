// Every later release must open whole what an earlier one wrote.
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { describe } from "vitest"
import { postgresStore } from "../../src/cluster/index.ts"
import { checkRelease } from "../store/release/check.ts"
import { DUMPED_SCHEMA, RELEASES, releases } from "../store/release/files.ts"
import { usePostgres } from "./store-support.ts"

const { server } = usePostgres()

describe.each(releases())("the dump of release %s", (version) => {
  checkRelease(version, "postgres", (options) => {
    const schema = server.freshSchema()
    const input = readFileSync(join(RELEASES, version, "postgres.sql"), "utf8").replaceAll(DUMPED_SCHEMA, schema)
    execFileSync("psql", ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", server.url], { input })
    return { store: postgresStore(server.url, { schema, ...options }), place: schema }
  })
})
