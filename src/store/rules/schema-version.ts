/** A schema's version is the number of migrations that it has had. */
export function refuseNewer(version: number, migrations: readonly string[]): void {
  if (version <= migrations.length) return
  throw new Error(`a newer Threadloom wrote it (schema version ${version}; this one reads up to ${migrations.length})`)
}
