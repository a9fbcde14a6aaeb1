export { Threadloom } from "./threadloom.ts"
