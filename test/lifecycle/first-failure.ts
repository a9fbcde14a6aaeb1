// Prints the first path of a paginated thread that fails, if any does: first-failure.ts [model]
import { modelsOf } from "../../src/testing/lifecycle/models/index.ts"
import { pathsOf } from "../../src/testing/lifecycle/paths.ts"
import { withStores } from "./schedule.ts"

const [only] = process.argv.slice(2)
const models = modelsOf("paginated").filter(({ machine }) => !only || machine.id === only)

for (const { name, run } of models.flatMap((model) => pathsOf(model))) {
  await withStores((stores) => run({ kind: "paginated", ...stores })).catch((error: Error) => {
    console.log(`${name} (${error.message.split("\n")[0]})`)
    process.exit(0)
  })
}
