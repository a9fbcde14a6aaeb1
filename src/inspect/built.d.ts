// Modules that .config/build-inspect.mjs makes.

declare module "#diagrams" {
  /** What `threadloom machines` writes, by path. */
  export const files: Readonly<Record<string, string>>
}

declare module "#console-page" {
  export const script: string
  export const style: string
}

/** Only in the console's page. */
declare module "#drawings" {
  const drawings: import("./diagrams/drawing.ts").Drawings
  export default drawings
}

declare module "*.css" {
  const text: string
  export default text
}
