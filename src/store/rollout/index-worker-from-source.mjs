// Starts the index worker when the package runs from its TypeScript source, as in tests. No build includes this file.
import { tsImport } from "tsx/esm/api"

await tsImport("./index-worker.ts", import.meta.url)
