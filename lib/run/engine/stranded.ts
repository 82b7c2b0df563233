// A queue that runs share may call one run's task in the async context of another. The task's step then belongs to that
// other run, and never returns once that run is over. It cannot be rejected instead: it looks just like the loser of a
// race, whose `catch` must not run and whose rejection could end the process. So the runs that may be waiting are told.
import { StepbookError } from '../../errors.js'
import type { Run } from './run.js'

/** Queues that are known to lose their callers' contexts, as a stack trace names them. */
const QUEUE = /node_modules\/(p-queue|p-limit|bottleneck)\//
/** A run is stopped after being idle for this many times the runner's patience. */
const PATIENCES = 5
const REMEDY =
  'If runs share a queue, call it inside a step, or wrap each task in AsyncLocalStorage.bind(). ' +
  'To limit calls to a model, give it concurrency or requestsPerMinute.'

/** A call that has not returned. Its stack is formatted only if it is stranded. */
interface Site {
  name: string
  stack?: string
}

/** The runs that are open in this process, each with its open calls that may be another's. */
const active = new Map<Run, Set<Site>>()
const watched = { warning: new WeakSet<Run>(), stop: new WeakSet<Run>() }

export function noteRunBegan(run: Run): void {
  active.set(run, new Set())
}

export function noteRunEnded(run: Run): void {
  const sites = active.get(run) ?? []
  active.delete(run)
  for (const site of sites) strand(run, site, run.ending?.status === 'completed')
}

/** Keeps track of a step's call for as long as another run could be the one that waits for it. */
export function trackCall(run: Run, name: string, result: Promise<unknown>): void {
  const sites = active.get(run)
  if (active.size === (sites ? 1 : 0)) return
  const site: Site = { name }
  Error.captureStackTrace(site, trackCall)
  if (!sites) return strand(run, site, true)
  const forget = (): boolean => sites.delete(site)
  sites.add(site)
  result.then(forget, forget)
}

/** A run that stops short leaves steps of its own unfinished as a matter of course, so those are not `isSuspect`. */
function strand(over: Run, { name, stack = '' }: Site, isSuspect: boolean): void {
  const queue = QUEUE.exec(stack)?.[1]
  if (queue === undefined && over.ending?.status !== 'completed') return
  const fact = `${queue ?? 'Some code'} called step ${name} in run ${over.id}, which is over, so it will never return.`
  const warning = `${fact} This run may be waiting for it. ${REMEDY}`

  for (const run of active.keys()) {
    const warn = (): void => run.warnOnce('stranded_step', warning)
    if (queue === undefined || !isSuspect) {
      watchOnce(run, 'warning', warn)
      continue
    }
    warn()
    const message = `this run has stood still outside any step. ${fact} ${REMEDY} Then resume it.`
    watchOnce(run, 'stop', () => run.stop({ status: 'failed', error: new StepbookError('stranded_step', message) }))
  }
}

function watchOnce(run: Run, purpose: keyof typeof watched, react: () => void): void {
  if (watched[purpose].has(run)) return
  watched[purpose].add(run)
  const patienceMs = run.clock.patienceSeconds * 1000
  let [since, latest] = [0, -Infinity]
  run.whileIdle(() => {
    // The calls come without a break for as long as the run stays idle, and a patience apart if it moved in between.
    const now = performance.now()
    if (now - latest >= patienceMs) since = now
    latest = now
    if (now - since >= patienceMs * (PATIENCES - 1)) react()
  })
}
