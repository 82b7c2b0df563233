// Flow code may be busy outside any step, as with a timer or a `fetch` in a parallel branch. A run must not end as
// `waiting` under it. Nothing says when such work ends, but Node does say when it begins.
import { createHook, type HookCallbacks } from 'node:async_hooks'
import { frameIfAny } from './frame.js'

/** These are over within a turn of the event loop, or are only the waiting for something else. */
const INSTANT = new Set(['PROMISE', 'TickObject', 'Microtask'])

const hook = createHook({
  init(_id, type) {
    if (INSTANT.has(type)) return
    const frame = frameIfAny()
    if (frame) frame.scope.hasStartedOutsideWork = true
  },
  // Where Node knows this, promises do not pay for the hook.
  trackPromises: false,
} as HookCallbacks)

let watchers = 0

/** Marks each scope whose own code starts a timer or any I/O, until the returned function is called. */
export function watchOutsideWork(): () => void {
  if (watchers++ === 0) hook.enable()
  return () => void (--watchers === 0 && hook.disable())
}
