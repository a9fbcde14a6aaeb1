export const hasCode = (error: unknown, prefix: string): boolean =>
  error instanceof Error && "code" in error && String(error.code).startsWith(prefix)
