// The page that passes the relay's messages to Stately's inspector. It loads that only when the button is pressed.
import type { Page } from "../loopback.ts"

const STYLE = `
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
main { max-width: 34rem; margin: 20vh auto; padding: 0 1rem }
button { font: inherit; padding: 0.5rem 1rem }
iframe { position: fixed; inset: 0; width: 100%; height: 100%; border: 0 }`

const SCRIPT = `
const button = document.querySelector("button")
const viewer = new URL(decodeURIComponent(button.dataset.viewer))
const frame = Object.assign(document.createElement("iframe"), { title: "Stately inspector", src: viewer })
let socket
button.onclick = () => document.body.replaceChildren(frame)
addEventListener("message", ({ source, origin, data }) => {
  if (source !== frame.contentWindow || origin !== viewer.origin || data?.type !== "@statelyai.connected") return
  socket?.close()
  socket = new WebSocket("ws://" + location.host + "/" + location.search)
  socket.onmessage = ({ data }) => source.postMessage(JSON.parse(data), viewer.origin)
})`

export function relayPage(viewer: URL, includeText: boolean): Page {
  const shared = includeText
    ? "<strong>Messages, tool input, instructions and errors are included.</strong>"
    : "Messages, tool input, settings and errors are removed."
  const body = `<main>
<h1>Stately inspector</h1>
<p>The inspector is a page hosted at ${viewer.host}. Once you open it, it is given the states and events of this
runtime's machines. ${shared}</p>
<button data-viewer="${encodeURIComponent(viewer.href)}">Open the inspector</button>
</main>`
  return { title: "Threadloom in the Stately inspector", body, script: SCRIPT, style: STYLE, frames: viewer.origin }
}
