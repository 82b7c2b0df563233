// Every view has an address after the `#`, so links and the back button work, also in an exported file.
import { useEffect, useState } from 'preact/hooks'

interface Route {
  page?: string
  run?: string
  /** Empty for the flow itself. */
  step: string
  query: URLSearchParams
}

export function runLink(run: string, step = ''): string {
  const path = step === '' ? [run] : [run, 'steps', ...step.split('/')]
  return `#/runs/${path.map((part) => encodeURIComponent(part)).join('/')}`
}

export function linkWith(path: string, query: Record<string, string | string[]>): string {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
  const search = new URLSearchParams(pairs.filter(([, value]) => value !== '')).toString()
  return `#/${path}${search && `?${search}`}`
}

export function go(link: string): void {
  location.hash = link
}

/** Navigates without adding to the browser's history. */
export function replace(link: string): void {
  history.replaceState(null, '', link)
  dispatchEvent(new HashChangeEvent('hashchange'))
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash)
  useEffect(() => {
    const update = (): void => setHash(location.hash)
    update()
    addEventListener('hashchange', update)
    return () => removeEventListener('hashchange', update)
  }, [])
  const [path = '', search] = hash.split('?')
  const [, page, run, , ...step] = path.split('/').map(decoded)
  return { page, run: (page === 'runs' && run) || undefined, step: step.join('/'), query: new URLSearchParams(search) }
}

function decoded(part: string): string {
  try {
    return decodeURIComponent(part)
  } catch {
    return part
  }
}
