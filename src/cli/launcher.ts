#!/usr/bin/env node
// The package's `bin`. It runs the bundle of main.ts as a script, since Node lets only a script have a code cache.
import { readFileSync } from "node:fs"
import { createRequire } from "node:module"
import { fileURLToPath } from "node:url"
import { cachedScript, codeCacheFolder } from "./code-cache.ts"
import type * as Main from "./main.ts"

const url = new URL("cli/main.cjs", import.meta.url)
// On the bundle's first line, so that stack traces have the file's own line numbers.
const head = Buffer.from('(function (module, require, importMetaUrl) { "use strict"; ')
const source = Buffer.concat([head, readFileSync(url), Buffer.from("\n})")])

const bundle = { exports: {} as typeof Main }
cachedScript(source, fileURLToPath(url), await codeCacheFolder()).runInThisContext()(
  bundle,
  createRequire(url),
  url.href,
)
await bundle.exports.main()
