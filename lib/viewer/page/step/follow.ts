import type { RefObject } from 'preact'
import { useLayoutEffect, useRef } from 'preact/hooks'

const NEAR_END = 20

/**
 * Keeps a scrolling element at its end as its children grow. That pauses while a person has scrolled back. Once it is
 * on it stays on, since the last of a step's content arrives after the step has ended.
 */
export function useFollow(frame: RefObject<HTMLElement | null>, isOn: boolean): void {
  const hasBeenOn = useRef(false)
  hasBeenOn.current ||= isOn
  useLayoutEffect(() => {
    const element = frame.current
    if (!element || !hasBeenOn.current) return
    let [follows, top, height] = [true, 0, 0]
    // Growth moves the end away, and a change of the window's size can scroll. Only another move up is the reader's.
    const onScroll = (): void => {
      const { scrollTop, clientHeight, scrollHeight } = element
      const hasLeft = scrollTop < top && clientHeight === height
      follows = scrollTop + clientHeight >= scrollHeight - NEAR_END || (follows && !hasLeft)
      top = scrollTop
      height = clientHeight
    }
    const observer = new ResizeObserver(() => {
      onScroll()
      if (follows) element.scrollTop = element.scrollHeight
      top = element.scrollTop
    })
    for (const each of [element, ...element.children]) observer.observe(each)
    element.addEventListener('scroll', onScroll)
    return () => {
      observer.disconnect()
      element.removeEventListener('scroll', onScroll)
    }
  }, [hasBeenOn.current])
}
