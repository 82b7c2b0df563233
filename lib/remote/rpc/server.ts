import { once } from 'node:events'
import type { Readable, Writable } from 'node:stream'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import { HANDLERS, type Exchange } from './handlers.js'
import { VERBS, type Replies, type Verb } from './protocol.js'
import { lineOf, Reader } from './wire.js'

/** Reads one request and answers it. An error is sent as part of the answer. */
export async function serve<Each extends Verb>(verb: Each, input: Readable, output: Writable): Promise<void> {
  const reader = new Reader(input)
  const write = async (chunk: string | Buffer): Promise<void> => {
    if (!output.write(chunk)) await once(output, 'drain')
  }
  let isMidBytes = false
  const exchange: Exchange<Replies[Each]> = {
    bytes: (size) => reader.bytes(size),
    note: (note) => void output.write(lineOf({ note })),
    async reply(reply, bytes = []) {
      await write(lineOf({ reply }))
      isMidBytes = true
      for await (const chunk of bytes) await write(chunk)
      isMidBytes = false
    },
    hangUp() {
      const controller = new AbortController()
      const abort = (): void => controller.abort()
      reader.line().then(abort, abort)
      return controller.signal
    },
  }
  try {
    const request = VERBS[verb].request.parse(JSON.parse((await reader.line()) ?? ''))
    await HANDLERS[verb](request, exchange)
  } catch (error) {
    // The caller would mistake an error line for more of the bytes.
    if (isMidBytes) throw error
    const code = codeOf(error) ?? 'box_failed'
    output.write(lineOf({ error: { code, message: messageOf(error), isRefusal: error instanceof Refusal } }))
  }
}
