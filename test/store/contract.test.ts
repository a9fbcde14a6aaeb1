import { describe, it } from "vitest"
import { storeContract } from "../../src/testing/store-contract/index.ts"
import { freshStores } from "./support.ts"

describe.each(Object.entries(freshStores))("the %s store", (_, freshStore) => {
  it.each(storeContract({ store: freshStore }).map(({ name, run }) => [name, run]))("%s", (_, run) => run())
})
