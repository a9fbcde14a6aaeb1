export const hasCode = (error: unknown, prefix: string): boolean =>
  error instanceof Error && "code" in error && String(error.code).startsWith(prefix)

/** SQLite reports a full quota, or a `-shm` file that cannot grow, as an I/O error. */
const FULL = ["SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_WRITE", "ENOSPC", "EDQUOT"]

export const isDiskFull = (error: unknown): boolean =>
  FULL.some((code) => hasCode(error, code)) || (error instanceof Error && isDiskFull(error.cause))
