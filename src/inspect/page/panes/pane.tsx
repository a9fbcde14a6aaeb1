// The frame of a pane that is not a thread's, and the filter that such panes share.
import type { ReactNode } from "react"
import type { Metadata } from "../../../protocol/thread.ts"
import { Back, useTyped } from "../parts.tsx"

export const Pane = ({ title, children }: { title: string; children: ReactNode }): ReactNode => (
  <main tabIndex={-1}>
    <header className="bar">
      <Back />
      <h2>{title}</h2>
    </header>
    {children}
  </main>
)

/** `acme` stands for `tenant=acme`. */
export function useTenantFilter(): [input: ReactNode, metadata: Metadata | undefined] {
  const [props, text] = useTyped()
  const [, key = "tenant", value = ""] = /^(?:([^=]+?)\s*=\s*)?(.*)$/.exec(text)!
  const input = <input aria-label="Tenant" placeholder="Tenant, or key=value" {...props} />
  return [input, value ? { [key]: value } : undefined]
}

interface SelectProps<Value> {
  label: string
  options: Record<Value & string, string>
  value: Value
  choose: (value: Value) => void
}

export const Select = <Value extends string>({ label, options, value, choose }: SelectProps<Value>): ReactNode => (
  <select aria-label={label} value={value} onChange={({ target }) => choose(target.value as Value)}>
    {Object.entries<string>(options).map(([name, text]) => (
      <option key={name} value={name}>
        {text}
      </option>
    ))}
  </select>
)

/** Clearing moves cards, so its button stands apart from them. */
export const ListHead = ({ text, clear }: { text: string; clear: (() => void) | undefined }): ReactNode => (
  <div className="list-head">
    <small>{text}</small>
    <button className="button" disabled={!clear} onClick={clear}>
      Clear finished
    </button>
  </div>
)
