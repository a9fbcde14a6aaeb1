import { expect, it } from "vitest"
import { purposeOf } from "../../../src/tools/exec/command-purpose.ts"

it.each([
  ["cat  a/b.txt", { type: "read", cmd: "cat a/b.txt", name: "b.txt", path: "a/b.txt" }],
  ["tail -n +3 'a b'", { type: "read", cmd: "tail -n +3 'a b'", name: "a b", path: "a b" }],
  ["sed -n 1,20p a", { type: "read", cmd: "sed -n '1,20p' a", name: "a", path: "a" }],
  ["ls -la", { type: "list_files", cmd: "ls -la" }],
  ["ls x/src", { type: "list_files", cmd: "ls x/src", path: "x" }],
  ["rg --files x/y", { type: "list_files", cmd: "rg --files x/y", path: "y" }],
  ['rg -g x "a b" .', { type: "search", cmd: "rg -g x 'a b' .", query: "a b", path: "." }],
])("%s is labelled", (script, label) => expect(purposeOf(script)).toEqual(label))

it.each([
  "cat a b",
  "cat a > b",
  "ls; rm a",
  "ls\nrm a",
  'cat "$(id)"',
  "sed -i 1p a",
  "rg --pre=sh x",
  "cat a'b'",
  " ",
])("%j is not passed off as reading", (cmd) => expect(purposeOf(cmd)).toEqual({ type: "unknown", cmd }))
