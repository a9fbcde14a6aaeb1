import { it } from "vitest"
import { storeContract } from "../../src/testing/store-contract/index.ts"
import { usePostgres } from "./store-support.ts"

const { freshStore } = usePostgres()

it.each(storeContract({ store: freshStore }).map(({ name, run }) => [name, run]))("%s", (_, run) => run())
