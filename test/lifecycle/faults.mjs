// Faults to plant: each replaces one piece of source, which must be there exactly once. `model` saves time: only
// the paths of that model are then taken.
export const FAULTS = {
  "idle is announced before the turn's end is stored": {
    file: "src/runtime/manager/wiring.ts",
    find: "recordEnd(services, input)),\n      recordInterrupt:",
    put: `(watch.change(input.session.threadId, { phase: "resting" }), recordEnd(services, input))), recordInterrupt:`,
  },
  "a turn's end leaves its waiters open": {
    file: "src/runtime/session/turn-writes.ts",
    find: `{ cancelWaiters: { status: "cancelled", cause: "turnEnded", atMs: clock.now() } }`,
    put: "{}",
  },
  "an interrupted turn ends twice": {
    file: "src/runtime/session/turn-writes.ts",
    find: "return { lastMessage, next }",
    put: `if (end.status === "interrupted") await session.commit(writes); $&`,
  },
  "a send returns before its commit": {
    file: "src/runtime/session/turn-writes.ts",
    find: "await session.commit(writes, { key: keyUse(message",
    put: "void session.commit(writes, { key: keyUse(message",
  },
  "a tool begins before that is stored": {
    file: "src/tasks/call.ts",
    find: `await turn.commit(\n    pendingCalls(pending.order).set({ ...rest, stage: "started"`,
    put: `turn.write(\n    pendingCalls(pending.order).set({ ...rest, stage: "started"`,
  },
  "a tool that a crash cut off runs again": {
    file: "src/tasks/call.ts",
    find: `stage === "started" && !pending.repeatable`,
    put: "false",
  },
  "the late result of an abandoned task is stored": {
    file: "src/runtime/session/task-run.ts",
    find: "if (state.isOver()) throw RUN_IS_OVER",
    put: "",
  },
  "a task that ignores cancellation holds its thread": {
    file: "machines/running-task.ts",
    find: `after: { grace: "#runningTask.forced" },`,
    put: "",
  },
  "a turn completes without reading a message that came as it finished": {
    file: "machines/active-turn-setup.ts",
    find: `(outcome?.type === "done" && event.hasInput && !interruption)`,
    put: "false",
  },
  "a commit whose reply was lost is taken for refused": {
    file: "src/runtime/session/session.ts",
    find: "lastCommitId === id",
    put: "false",
  },
  "a repeated interrupt hits the next turn": {
    file: "machines/thread.ts",
    find: `{\n          guard: "headIsAcknowledged",`,
    put: `{ guard: "queueIsDue", target: "starting", actions: "takeFromQueue" }, $&`,
  },
  "a step that a crash cut off runs again": {
    file: "src/tasks/workflow/step.ts",
    find: "isRunning && !repeatable",
    put: "false",
    model: "a workflow",
  },
  "a signal that was received stays unread": {
    file: "src/tasks/workflow/waits.ts",
    find: "{ consumedSignals: [signalId] }",
    put: "{}",
    model: "a workflow",
  },
}
