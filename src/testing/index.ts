export type { ThreadStore } from "../store/contract.ts"
export { storeContract, type StoreContractCase } from "./store-contract/index.ts"
