// A rule that oxlint lacks. Its own can only refuse all of `Date`, and `new Date(ms)` reads no clock.
const CURRENT_DATE = 'NewExpression[callee.name="Date"][arguments.length=0], CallExpression[callee.name="Date"]'

export default {
  meta: { name: "threadloom" },
  rules: {
    "no-current-date": {
      create: (context) => ({
        [CURRENT_DATE]: (node) => context.report({ node, message: "Take the time from src/time/clock.ts." }),
      }),
    },
  },
}
