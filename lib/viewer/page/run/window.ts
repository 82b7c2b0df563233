import type { RefObject } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'

export const LINE_HEIGHT = 26
/** Lines are drawn in blocks of this many, with one more block beyond each edge for a quick scroll to find. */
export const BLOCK = 12

interface VisibleBlocks {
  frame: RefObject<HTMLDivElement | null>
  /** The index of the first line of each block to draw. */
  blocks: number[]
  onScroll: () => void
  reveal: (index: number) => void
}

/**
 * Which lines of a long list are visible. With `follows`, a list that was scrolled to its end stays there as it grows.
 */
export function useWindow(length: number, follows: boolean): VisibleBlocks {
  const frame = useRef<HTMLDivElement>(null)
  const wasAtEnd = useRef(follows)
  const [top, setTop] = useState(0)

  const onScroll = (): void => {
    const { scrollTop = 0, clientHeight = 0, scrollHeight = 0 } = frame.current ?? {}
    wasAtEnd.current = scrollTop + clientHeight >= scrollHeight - LINE_HEIGHT
    setTop(Math.floor(scrollTop / LINE_HEIGHT / BLOCK))
  }
  useLayoutEffect(() => {
    if (frame.current && follows && wasAtEnd.current) frame.current.scrollTop = frame.current.scrollHeight
    onScroll()
  }, [length])

  const reveal = (index: number): void => {
    if (!frame.current || index < 0) return
    const { scrollTop, clientHeight } = frame.current
    const [max, min] = [index * LINE_HEIGHT, (index + 1) * LINE_HEIGHT - clientHeight]
    const isFar = max < scrollTop - 2 * LINE_HEIGHT || min > scrollTop + 2 * LINE_HEIGHT
    frame.current.scrollTop = isFar ? (max + min) / 2 : Math.max(min, Math.min(max, scrollTop))
    onScroll()
  }
  const around = Array.from({ length: Math.ceil(innerHeight / LINE_HEIGHT / BLOCK) + 2 }, (_, index) => top + index - 1)
  const blocks = around.map((block) => block * BLOCK).filter((first) => first >= 0 && first < length)
  return { frame, blocks, onScroll, reveal }
}
