export { Threadloom, type ThreadloomError } from "./threadloom.ts"
