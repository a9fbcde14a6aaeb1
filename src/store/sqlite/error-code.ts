export const hasCode = (error: unknown, prefix: string): boolean =>
  error instanceof Error && "code" in error && String(error.code).startsWith(prefix)

const FULL = ["SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_WRITE", "ENOSPC", "EDQUOT"]

export const isDiskFull = (error: unknown): boolean =>
  FULL.some((code) => hasCode(error, code)) || (error instanceof Error && isDiskFull(error.cause))
