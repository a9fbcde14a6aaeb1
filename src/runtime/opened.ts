/** If the `inspect` option has this method, it is given the runtime. */
export const OPENED = Symbol.for("threadloom.opened")
