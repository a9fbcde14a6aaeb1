import { afterAll, beforeAll } from "vitest"
import { postgresStore } from "../../src/store/postgres-store.ts"
import { startPostgres, type Postgres } from "./postgres.ts"

/** A server for the tests of one file, and stores that each have a schema of their own on it. */
export function usePostgres() {
  const server = {} as Postgres
  beforeAll(async () => void Object.assign(server, await startPostgres()))
  afterAll(() => server.stop())
  return {
    server,
    freshUrl: () => inSchema(server.url, server.freshSchema()),
    urlWith: (fields: object, url = server.url) => Object.assign(new URL(url), fields).href,
    freshStore: (options = {}) => postgresStore(server.url, { schema: server.freshSchema(), ...options }),
  }
}

export const inSchema = (url: string, schema: string) => `${url}${url.includes("?") ? "&" : "?"}schema=${schema}`
