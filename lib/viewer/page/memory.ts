// What outlasts a page, so that Back returns to it as it was. None of it is stored, since a form may hold a secret.
import { useLayoutEffect, useState } from 'preact/hooks'
import { useLoaded, type Loaded } from './hooks.js'

const states = new Map<string, unknown>()
const places = new Map<string, { top: number; focusedLink?: string | null }>()
/** False if the address was last changed in place, as by typing a search. */
let hasNavigated = false

// This is added before any component's listener, so the old page is still there.
addEventListener('hashchange', ({ oldURL }) => {
  hasNavigated = oldURL !== ''
  const focusedLink = document.activeElement?.getAttribute('href')
  if (hasNavigated) places.set(hashOf(oldURL), { top: scrollY, focusedLink })
})

/** `useState` whose value a later component with this key starts from. A component must keep to one key. */
export function useRemembered<Value>(key: string, initial: Value): [Value, (value: Value) => void] {
  const [value, setValue] = useState(states.has(key) ? (states.get(key) as Value) : initial)
  const remember = (next: Value): void => {
    states.set(key, next)
    setValue(next)
  }
  return [value, remember]
}

/** `useLoaded` that starts from what was last loaded under this key, so that the page has its height at once. */
export function useLastLoaded<Value>(key: string, load: () => Promise<Value>, version?: unknown): Loaded<Value> {
  const { value, error } = useLoaded(load, version)
  if (value !== undefined) states.set(key, value)
  return { value: states.get(key) as Value | undefined, error }
}

/** Returns the list or a launch form to where it was left. A run's page starts at its top, and is then the browser's. */
export function usePlace(run: string | undefined): void {
  useLayoutEffect(() => {
    // The browser would scroll before the page has been drawn.
    history.scrollRestoration = run === undefined ? 'manual' : 'auto'
    if (run !== undefined) scrollTo({ top: 0 })
  }, [run])
  useLayoutEffect(() => {
    if (run !== undefined || !hasNavigated) return
    const { top = 0, focusedLink } = places.get(hashOf(location.href)) ?? {}
    const links = [...document.querySelectorAll<HTMLElement>('main a')]
    links.find((link) => link.getAttribute('href') === focusedLink)?.focus({ preventScroll: true })
    scrollTo({ top })
  }, [location.hash])
}

function hashOf(url: string): string {
  return new URL(url).hash || '#/'
}
