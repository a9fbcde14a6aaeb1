/** When the focused control is removed or disabled, focus goes to the nearest element around it that has a `tabindex`. */
export function keepFocus(root: HTMLElement): void {
  let path: HTMLElement[] = []
  root.addEventListener("focusin", (event) => {
    path = event.composedPath().filter((target) => target instanceof HTMLElement)
  })
  const isUsable = (element: HTMLElement): boolean => element.isConnected && !element.matches(":disabled")

  new MutationObserver(() => {
    const [focused] = path
    if (!focused || isUsable(focused) || ![focused, document.body].some((it) => it === document.activeElement)) return
    const holder = path.find((element) => element.hasAttribute("tabindex") && isUsable(element))
    ;(holder ?? root.querySelector("main"))?.focus({ preventScroll: true })
  }).observe(root, { subtree: true, childList: true, attributeFilter: ["disabled"] })
}
