import { it } from "vitest"
import { storeContract } from "../../src/testing/store-contract/index.ts"
import { usePostgres } from "./store-support.ts"

const { freshStore } = usePostgres()

it.each(storeContract.map(({ name, run }) => [name, run]))("%s", (_, run) => run(freshStore()))
