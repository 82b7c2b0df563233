import { useEffect, useRef, useState } from 'preact/hooks'

const PAUSE_MS = 100

export interface Loaded<Value> {
  value?: Value
  error?: unknown
}

/**
 * Loads a value, and again when `version` changes. The last value stays meanwhile, and one load runs at a time. To
 * start from nothing, give the component another key.
 */
export function useLoaded<Value>(load: () => Promise<Value>, version?: unknown): Loaded<Value> {
  const [loaded, setLoaded] = useState<Loaded<Value>>({})
  const queue = useRef<{ next?: typeof load; isBusy?: boolean }>({}).current
  useEffect(() => {
    queue.next = load
    if (!queue.isBusy) void drain()
    return () => (queue.next = undefined)
  }, [version])

  async function drain(): Promise<void> {
    queue.isBusy = true
    for (let next; (next = queue.next); await pause(PAUSE_MS)) {
      queue.next = undefined
      await next().then(
        (value) => setLoaded({ value }),
        (error: unknown) => setLoaded(({ value }) => ({ value, error })),
      )
    }
    queue.isBusy = false
  }
  return loaded
}

export interface Action {
  start: (work: () => Promise<unknown>) => void
  isBusy: boolean
  error?: unknown
}

/** The state of a user's action, which takes a moment and may be rejected. The error stays until `version` changes. */
export function useAction(version?: unknown): Action {
  const [state, setState] = useState<Omit<Action, 'start'>>({ isBusy: false })
  useEffect(() => setState((last) => (last.error === undefined ? last : { isBusy: false })), [version])
  const start = (work: () => Promise<unknown>): void => {
    setState({ isBusy: true })
    Promise.resolve()
      .then(work)
      .then(
        () => setState({ isBusy: false }),
        (error: unknown) => setState({ isBusy: false, error }),
      )
  }
  return { ...state, start }
}

/** A counter that increases every `ms`, while the page is visible. */
export function useTick(ms: number, isOn = true): number {
  const [tick, setTick] = useState(0)
  const isVisible = useVisible()
  useEffect(() => {
    const timer = isOn && isVisible ? setInterval(() => setTick((last) => last + 1), ms) : undefined
    return () => clearInterval(timer)
  }, [ms, isOn, isVisible])
  return tick
}

export function useVisible(): boolean {
  const [isVisible, setVisible] = useState(!document.hidden)
  useEffect(() => {
    const update = (): void => setVisible(!document.hidden)
    update()
    document.addEventListener('visibilitychange', update)
    return () => document.removeEventListener('visibilitychange', update)
  }, [])
  return isVisible
}

/** A key that works anywhere on the page, except while a person is typing. */
export function useKey(key: string, act: () => void): void {
  useEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      const isTyping = event.target instanceof Element && event.target.matches('input, textarea, select')
      if (event.key !== key || isTyping || event.ctrlKey || event.metaKey) return
      event.preventDefault()
      act()
    }
    document.addEventListener('keydown', onKeyDown)
    return () => document.removeEventListener('keydown', onKeyDown)
  }, [key])
}

export function useTitle(title: string): void {
  useEffect(() => void (document.title = `${title} · Stepbook`), [title])
}

export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms))
}
