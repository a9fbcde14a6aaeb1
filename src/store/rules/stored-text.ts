// Whatever comes from outside is stored as JSON, even a bare string. JSON escapes NUL and lone surrogates, which a
// database's text type would cut off or replace.

export const encode = (value: unknown): string => JSON.stringify(value)

export const encodeOrNull = (value: unknown): string | null => (value == null ? null : encode(value))

export const decode = <A>(text: string): A => JSON.parse(text) as A

export const decodeOrNull = <A>(text: string | null): A | null => (text === null ? null : decode<A>(text))
