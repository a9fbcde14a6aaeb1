/**
 * Makes zod leave an array or an object at its first wrong member. Otherwise it builds an issue for each, at many times
 * the cost of the member. Zod's types name `abortEarly` only for `z.validate`, which gives no issue at all.
 */
export const FIRST_ISSUE = { abortEarly: true, reportInput: true }
