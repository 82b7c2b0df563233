import { Refusal } from '../errors.js'
import { unknownKeyIn } from '../formats/phrases.js'

/** The options of every remote command. */
export interface RemoteOptions {
  /** The folder that holds `runs`. Default: `.stepbook` in the current folder. */
  dir?: string
  /** Aborting this closes the connection. It stops nothing on the host. */
  signal?: AbortSignal
  /** Asks a person whether to trust a host key that is not yet known. Without this, such a key is refused. */
  confirm?: (question: string) => Promise<boolean>
  /** Called with each stage, and with anything else that a person should know. */
  onNote?: (message: string) => void
  /** Called with a transfer's progress, in bytes. */
  onTransfer?: (what: string, done: number, total: number) => void
}

/** The names of some options, as an object so that the compiler catches a missing one. */
export type OptionNames<Options> = Record<keyof Options, true>

export const REMOTE_OPTIONS: OptionNames<RemoteOptions> = {
  dir: true,
  signal: true,
  confirm: true,
  onNote: true,
  onTransfer: true,
}

/** Refuses an unknown option. If a misspelt `maxHours` were ignored, a rented machine would bill for three days. */
export function assertKnownOptions<Options extends object>(
  caller: string,
  options: Options,
  names: OptionNames<Options>,
): void {
  if ('store' in options && options.store !== undefined) {
    const advice = 'Start a worker on that machine, or first copy the run to a folder with "stepbook copy".'
    throw new Refusal('bad_option', `${caller}: a run in PostgreSQL cannot be handed off. ${advice}`)
  }
  const unknown = unknownKeyIn(options, Object.keys(names))
  if (unknown) throw new Refusal('bad_option', `${caller}: ${unknown}`)
}

/** Makes a wrapper that reports the bytes of one transfer as they pass, in however many streams they come. */
export function transferCounter(
  what: string,
  total: number,
  { onTransfer }: RemoteOptions,
): (bytes: AsyncIterable<Buffer> | Iterable<Buffer>) => AsyncGenerator<Buffer> {
  let done = 0
  return async function* (bytes) {
    for await (const chunk of bytes) {
      yield chunk
      onTransfer?.(what, (done += chunk.length), total)
    }
  }
}
