import { it } from "vitest"
import { checkGeneratedMachines } from "./generated.ts"

const { SEED = "2", MACHINES = "150" } = process.env

it("generated machines that crash act as plain actors do", { timeout: 0 }, () =>
  checkGeneratedMachines(Number(MACHINES), Number(SEED)),
)
