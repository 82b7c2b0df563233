import { codeOf, messageOf, Refusal, StepbookError } from '../errors.js'
import { linkLatest, type HostOptions } from '../run/index.js'
import { knownFrom, type Known } from './away.js'
import { Box } from './box/client.js'
import { deliver, reachMirror, withEarlierTerms, type Terms } from './deliver.js'
import { departing, type Leaving } from './departure.js'
import { assertKnown, LEAVING } from './known-options.js'
import { board, usdLeftFor } from './lambda/charges.js'
import { launch, secondsOf, variablesOf, type Launching } from './launch.js'
import { earlierTry } from './repeat.js'
import type { RemoteStatus } from './status.js'
import { findTarget } from './targets.js'

export interface HandOffOptions extends Leaving, Terms, Launching {
  /** A target's name, or a function that gives one. That is called only once the run is known to be fit to go. */
  target: string | ((budget: { usdLeft?: number }) => Promise<string>)
}

/** Moves a new run, or one that has stopped here, to another machine. Resolves once it is running there. */
export async function handOff(options: HandOffOptions): Promise<RemoteStatus> {
  assertKnown('handOff', options, { ...LEAVING, target: true })
  return handOffRun(options)
}

export async function handOffRun(options: HandOffOptions, terminal: HostOptions = {}): Promise<RemoteStatus> {
  const { target } = options
  const seconds = secondsOf(options)
  if (typeof target === 'string') findTarget(target)
  // What describes a new run is in its first record, and is no change to it.
  const launching = options.run === undefined ? { maxHours: options.maxHours } : options

  const earlier = typeof target === 'string' ? await earlierTry(options, target, terminal) : undefined
  if (earlier?.away) {
    return Box.visit(findTarget(earlier.away.target), options, (box) => begin(box, earlier, launching))
  }

  return departing(options, terminal, async (departure) => {
    const terms = withEarlierTerms(departure, options)
    variablesOf(terms.env)
    const mirror = await reachMirror(departure, terms)
    const usdLeft = await usdLeftFor(departure, options)
    const machine = findTarget(typeof target === 'string' ? target : await target({ usdLeft }))
    const booking = await board(machine, { ...options, folder: departure.folder, seconds, usdLeft })
    return Box.visit(machine, options, async (box) => {
      await deliver(box, departure, { ...terms, ...booking }, mirror)
      if (departure.isNew) markLatest(departure, options)
      return begin(box, knownFrom(departure.custody), launching)
    })
  })
}

/** The run is the box's by now, whatever happens, and an error must say so. */
async function begin(box: Box, known: Known, options: Launching): Promise<RemoteStatus> {
  const { id, away } = known
  if (!away) throw new StepbookError('not_handed_off', `run ${id} is still on this machine.`)
  return launch(box, known, away, options, true).catch((error: unknown) => {
    const message =
      `${messageOf(error)}\nRun ${id} now belongs to ${away.target}. Start it there with "remote resume ${id}", or ` +
      `take it back with "remote fetch ${id}".`
    throw new (error instanceof Refusal ? Refusal : StepbookError)(codeOf(error) ?? 'not_started', message, {
      cause: error,
    })
  })
}

/** The run has already moved, so its journal can take no warning. */
function markLatest({ id, settings }: Known, { onNote }: Leaving): void {
  try {
    linkLatest(settings.dir, id)
  } catch (error) {
    onNote?.(`The "latest" link was not updated: ${messageOf(error)}`)
  }
}
