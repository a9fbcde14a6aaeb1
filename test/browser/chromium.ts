import { existsSync } from "node:fs"
import { delimiter, join } from "node:path"
import { chromium } from "playwright-core"

/** The browser named by $CHROMIUM, else the one on the PATH. It can look up no host. */
export function launchChromium() {
  const folders = process.env.PATH?.split(delimiter) ?? []
  const onPath = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    folders.map((folder) => join(folder, name)),
  )
  const executablePath = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path))
  if (!executablePath) throw new Error("install Chromium, or set CHROMIUM to its path")
  return chromium.launch({
    executablePath,
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"],
  })
}
