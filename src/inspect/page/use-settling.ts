import { useEffect, useState } from "react"

/** A click this soon after a control has come to its place was meant for what was there before. */
const SETTLING_MS = 700

/** The class that keeps clicks off an element for a while, after it has appeared and whenever its position changes. */
export function useSettling(position = 0): string {
  const [settledAt, settle] = useState<number>()
  useEffect(() => {
    const timer = setTimeout(() => settle(position), SETTLING_MS)
    return () => clearTimeout(timer)
  }, [position])
  return settledAt === position ? "" : "settling"
}
