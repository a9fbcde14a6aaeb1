// A database's address may hold a password, also when it is mistyped or given in the wrong place.

/** A URL of any scheme, or libpq's `name=value` pairs. Taken for a path, it would name a file and show in errors. */
export const isConnectionString = (text: string): boolean => /^\s*([a-z][a-z\d+.-]+:)+\/|(^|\s)password\s*=/i.test(text)

/** For a message that may quote what the user typed. */
export const withoutPasswords = (message: string): string =>
  message.replace(/(:\/+[^\s:/]*:)\S+@/g, "$1***@").replace(/(\bpassword=)[^\s&]*[^\s&'"]/gi, "$1***")
