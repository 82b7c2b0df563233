import type { VNode } from 'preact'
import { fromNow } from '../../../formats/numbers.js'

/** A time to come, such as "at 1/1/2027, 9:00:00 AM (in 3 d)". */
export function When({ time }: { time: string }): VNode {
  return (
    <time dateTime={time}>
      at {new Date(time).toLocaleString()} ({fromNow(time)})
    </time>
  )
}
