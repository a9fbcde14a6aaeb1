export { Threadloom, type ThreadloomWithTasks } from "./threadloom.ts"
