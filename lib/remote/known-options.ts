// A misspelt option would be passed over, and for `maxHours` that means three days of a rented machine.
import { Refusal } from '../errors.js'
import { unknownKeyIn } from '../formats/phrases.js'
import type { Terms } from './deliver.js'
import type { Leaving } from './departure.js'
import type { Launching } from './launch.js'
import type { RemoteOptions } from './options.js'

/** The names of some options, as an object so that the compiler finds one that is left out. */
export type Names<Options> = Record<keyof Options, true>

export const TALKING: Names<RemoteOptions> = { dir: true, signal: true, confirm: true, onNote: true, onTransfer: true }

export const GOING_ON: Names<RemoteOptions & Launching & Terms> = {
  ...TALKING,
  ...{ answers: true, retry: true, keep: true, envelope: true, override: true, model: true, baseUrl: true },
  ...{ maxHours: true, setup: true, env: true, mirror: true, needGpu: true },
}

export const LEAVING: Names<Leaving & Launching & Terms> = {
  ...GOING_ON,
  ...{ run: true, flow: true, input: true, id: true, workspace: true, snapshots: true, dirty: true },
}

export function assertKnown<Options extends object>(caller: string, options: Options, names: Names<Options>): void {
  const unknown = unknownKeyIn(options, Object.keys(names))
  if (unknown) throw new Refusal('bad_option', `${caller}: ${unknown}`)
}
