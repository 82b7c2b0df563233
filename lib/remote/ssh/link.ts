import type { Client } from 'ssh2'
import { messageOf, StepbookError } from '../../errors.js'
import { delay } from '../../timers.js'
import { channelOf, type Channel } from './channel.js'
import { commandLine } from './command-line.js'
import type { ConnectionScope } from './connection-scope.js'

const ATTEMPTS_WHEN_IDLE = 5

/** A connection to a target, verified and logged in. */
export interface Link {
  /** Starts a program there, with each word as it is. While the server allows no more at once, this waits. */
  exec(argv: readonly string[]): Promise<Channel>
  /** Ends the connection, and with it the channels that are still open. */
  close(): void
}

export function linkOver(client: Client, label: string, scope: ConnectionScope): Link {
  let running = 0
  let queue: Promise<unknown> = Promise.resolve()

  const start = (line: string): Promise<Channel> =>
    new Promise((resolve, reject) => {
      scope.signal.throwIfAborted()
      client.exec(line, (error, raw) => {
        if (error) return reject(error)
        // This cannot wait for a later tick: the packet that started the command may also end it.
        const channel = channelOf(raw, scope.signal)
        const ended = (): number => running--
        running++
        channel.done.then(ended, ended)
        resolve(channel)
      })
    })

  /** OpenSSH allows 10 channels unless it is set otherwise, and frees one a moment after it has closed. */
  async function startInTurn(line: string): Promise<Channel> {
    for (let attempts = 0, idleAttempts = 0; ; attempts++) {
      try {
        return await scope.race(start(line))
      } catch (cause) {
        scope.signal.throwIfAborted()
        if (running === 0 && ++idleAttempts === ATTEMPTS_WHEN_IDLE) {
          const message = `${label} starts no command (${messageOf(cause)}). Check that this user may have a shell.`
          throw new StepbookError('unreachable', message, { cause })
        }
        await delay(Math.min(0.02 * 2 ** attempts, 1), scope.signal)
      }
    }
  }

  return {
    async exec(argv) {
      const line = commandLine(argv)
      const channel = queue.then(() => startInTurn(line))
      queue = channel.catch(() => undefined)
      return channel
    },
    close() {
      client.end()
      scope.close(`The connection to ${label} was closed.`)
    },
  }
}
