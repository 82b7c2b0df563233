import type { Waiting } from '../state/index.js'
import type { Run } from './run.js'
import type { Scope } from './scope.js'

const LOOK_EVERY_MS = 20

/** Calls back whenever no step of the run has worked, and nothing has been recorded, for as long as its patience. */
export function watchForStandstill(run: Run, onStandstill: () => void): void {
  if (run.ending) return
  let since = performance.now()
  let lastSeen = run.order.latestGiven
  const timer = setInterval(() => {
    if (run.root.isWorking || run.order.latestGiven !== lastSeen || !run.replay.isDrained) since = performance.now()
    lastSeen = run.order.latestGiven
    if (performance.now() - since >= run.clock.patienceSeconds * 1000) onStandstill()
  }, LOOK_EVERY_MS)
  run.root.signal.addEventListener('abort', () => clearInterval(timer))
}

/** Ends a run as `waiting` once some step waits for a person and nothing else can move. */
export class WaitingRoom {
  private readonly parked = new Map<Scope, Waiting>()

  constructor(run: Run) {
    const isWanted = (scope: Scope): boolean =>
      !scope.cancelled && ![...scope.lineage()].some(({ state }) => state === 'closed')
    watchForStandstill(run, () => {
      const waiting = [...this.parked].flatMap(([scope, each]) => (isWanted(scope) ? each : []))
      if (waiting.length > 0) run.stop({ status: 'waiting', waiting })
    })
  }

  seat(scope: Scope, waiting: Waiting): void {
    this.parked.set(scope, waiting)
  }
}
