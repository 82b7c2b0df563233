import { PassThrough, Writable, type Readable } from 'node:stream'
import type { ClientChannel } from 'ssh2'
import { StepbookError } from '../../errors.js'

const KEPT_STDERR = 64 * 1024
const BUFFERED_STDOUT = 1024 * 1024

/** A command that runs on the other machine. */
export interface Channel {
  /** What is written after the command has ended is dropped: `done` tells how it went. */
  stdin: Writable
  /** Read this, or destroy it: past a megabyte, the command waits for its reader. */
  stdout: Readable
  /** `code` is null if a signal ended it. `stderr` is the last 64 KB. Rejects if the link is lost first. */
  done: Promise<{ code: number | null; stderr: string }>
}

/**
 * Wraps a channel of ssh2, which ends its output cleanly when the connection is cut, and never answers a write that
 * the other side will not take. Here, once `lost` aborts, both streams and `done` fail with its reason.
 */
export function channelOf(raw: ClientChannel, lost: AbortSignal): Channel {
  const stdout = new PassThrough({ highWaterMark: BUFFERED_STDOUT })
  const { stdin, dropTheRest } = inputOf(raw)
  let stderr = ''
  raw.stderr.setEncoding('utf8').on('data', (text: string) => (stderr = (stderr + text).slice(-KEPT_STDERR)))
  raw.pipe(stdout, { end: false })
  stdout.on('close', () => raw.unpipe(stdout).resume())

  const done = new Promise<Awaited<Channel['done']>>((resolve, reject) => {
    const fail = (error: unknown): void => {
      reject(error)
      for (const stream of [stdin, stdout]) stream.destroy(error instanceof Error ? error : undefined)
    }
    const onLost = (): void => fail(lost.reason)
    lost.addEventListener('abort', onLost, { once: true })

    // The exit status can overtake the output, so only the close of the channel shows that all of it has come.
    raw.once('close', (code?: number | null) => {
      lost.removeEventListener('abort', onLost)
      if (lost.aborted) return
      if (code === undefined) return fail(new StepbookError('unreachable', 'A remote command ended with no status.'))
      dropTheRest()
      stdout.end()
      // Stderr is a stream of its own, and may be a tick behind.
      setImmediate(() => resolve({ code, stderr }))
    })
  })

  // A caller that uses only one of the three must not crash on an unhandled error from the others.
  done.catch(() => undefined)
  for (const stream of [raw, stdin, stdout]) stream.on('error', () => undefined)
  return { stdin, stdout, done }
}

function inputOf(raw: ClientChannel): { stdin: Writable; dropTheRest: () => void } {
  let isDropping = false
  let pending: (() => void) | undefined
  const release = (): void => {
    const callback = pending
    pending = undefined
    callback?.()
  }
  const stdin = new Writable({
    write(chunk: Buffer, _encoding, callback) {
      pending = callback
      if (isDropping || !raw.writable) setImmediate(release)
      else raw.write(chunk, release)
    },
  })
  stdin.on('close', () => raw.end())
  return {
    stdin,
    dropTheRest() {
      isDropping = true
      release()
    },
  }
}
