export { postgresStore, type PostgresStoreOptions } from "../store/postgres-store.ts"
export { openCluster } from "./open-cluster.ts"
export type { ClusterOptions } from "./options.ts"
