import type { RefObject } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'

export const LINE_HEIGHT = 26
/** Lines drawn beyond each edge, so that a quick scroll finds them there. */
const MARGIN = 20

export interface Window {
  frame: RefObject<HTMLDivElement | null>
  first: number
  last: number
  onScroll: () => void
  reveal: (index: number) => void
}

/** Which lines of a long list are in sight. While it `follows`, a list that was scrolled to its end stays there. */
export function useWindow(length: number, follows: boolean): Window {
  const frame = useRef<HTMLDivElement>(null)
  const wasAtEnd = useRef(follows)
  const [first, setFirst] = useState(0)

  const onScroll = (): void => {
    const { scrollTop = 0, clientHeight = 0, scrollHeight = 0 } = frame.current ?? {}
    wasAtEnd.current = scrollTop + clientHeight >= scrollHeight - LINE_HEIGHT
    setFirst(Math.floor(scrollTop / LINE_HEIGHT))
  }
  useLayoutEffect(() => {
    if (frame.current && follows && wasAtEnd.current) frame.current.scrollTop = frame.current.scrollHeight
    onScroll()
  }, [length])

  const reveal = (index: number): void => {
    if (!frame.current || index < 0) return
    const { scrollTop, clientHeight } = frame.current
    const [top, bottom] = [index * LINE_HEIGHT, (index + 1) * LINE_HEIGHT - clientHeight]
    const isFar = top < scrollTop - 2 * LINE_HEIGHT || bottom > scrollTop + 2 * LINE_HEIGHT
    frame.current.scrollTop = isFar ? (top + bottom) / 2 : Math.max(bottom, Math.min(top, scrollTop))
    onScroll()
  }
  const last = first + Math.ceil(innerHeight / LINE_HEIGHT) + MARGIN
  return { frame, first: Math.max(0, first - MARGIN), last, onScroll, reveal }
}
