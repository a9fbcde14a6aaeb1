export type { ThreadStore } from "../store/contract.ts"
export { storeContract, type StoreContractCase } from "./store-contract/index.ts"
export { lifecyclePaths, type LifecycleOptions, type LifecyclePath } from "./lifecycle/index.ts"
