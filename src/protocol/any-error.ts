import * as errors from "./errors.ts"

/** Any of the error classes that `threadloom` exports. */
export type ThreadloomError = InstanceType<Extract<(typeof errors)[keyof typeof errors], new (...args: never) => Error>>

const CLASSES: unknown[] = Object.values(errors)

export const isThreadloomError = (error: unknown): error is ThreadloomError =>
  error instanceof Error && CLASSES.includes(error.constructor)
