export type { ThreadStore } from "../store/contract.ts"
export { storeContract, type StoreContractOptions } from "./store-contract/index.ts"
export { lifecyclePaths, type LifecycleOptions } from "./lifecycle/index.ts"
export type { TestCase } from "./test-case.ts"
