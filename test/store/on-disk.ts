import { join } from "node:path"
import { rolloutStore } from "../../src/store/rollout-store.ts"
import { sqliteStore } from "../../src/store/sqlite-store.ts"

export const onDisk = {
  SQLite: (folder, options?) => sqliteStore(join(folder, "threads.db"), options),
  rollout: (folder, options?) => rolloutStore(folder, options),
}
