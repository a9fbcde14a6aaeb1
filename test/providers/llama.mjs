// Installs llama.cpp, and runs llama.provider.ts in a network that has nothing but loopback. Arguments go to vitest.
import { existsSync } from "node:fs"
import { join, resolve } from "node:path"
import { installFromConda, runOnLoopback } from "../peer/setup.mjs"

const MAKE_MODEL = resolve("../shared/llama/make-model.mjs")

if (existsSync(MAKE_MODEL)) {
  const LLAMA_SERVER = join(installFromConda("llama.cpp=9222=cpu*"), "llama-server")
  const vitest = ["node_modules/.bin/vitest", "run", "--config", ".config/vitest.providers.config.ts", "llama"]
  runOnLoopback([...vitest, ...process.argv.slice(2)], { LLAMA_SERVER, MAKE_MODEL })
} else console.log("The script that makes the test's model is not beside this checkout, so llama.cpp is not tried.")
