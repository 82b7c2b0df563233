import type { Prompter, Waiting } from '../run/index.js'
import { paint, type Screen } from './screen.js'
import { hintFor } from './summary.js'

interface Footer {
  hide(): void
  show(): void
}

/** Puts questions to the person at the terminal, one at a time. With no terminal there is no prompter. */
export function terminalPrompter(screen: Screen, footer: Footer): Prompter | undefined {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return undefined
  let previous: Promise<unknown> = Promise.resolve()

  async function prompt({ id, message, schema }: Waiting, signal: AbortSignal): Promise<string | undefined> {
    // A refused answer's warning is on its way to the screen, and belongs above the question.
    await new Promise((resolve) => setTimeout(resolve, 50))
    if (signal.aborted || process.stdin.readableEnded) return undefined
    footer.hide()
    screen.print([paint('yellow', '? '), paint('bold', id), ` ${message}${hintFor(schema)}`])
    screen.append('yellow', '> ')
    const line = await readLine(signal)
    if (line !== undefined) screen.noteEchoedNewline()
    footer.show()
    return line
  }

  return (waiting, signal) => {
    const answer = previous.then(() => prompt(waiting, signal))
    previous = answer
    return answer
  }
}

/** The terminal does the editing, so Ctrl-C is still a signal. Ctrl-D gives nothing. */
export function readLine(signal: AbortSignal): Promise<string | undefined> {
  const { stdin } = process
  return new Promise((resolve) => {
    const finish = (chunk?: unknown): void => {
      stdin.off('data', finish).off('end', finish).pause()
      signal.removeEventListener('abort', finish)
      resolve(Buffer.isBuffer(chunk) ? chunk.toString().replace(/\r?\n$/, '') : undefined)
    }
    stdin.on('data', finish).on('end', finish).resume()
    signal.addEventListener('abort', finish)
  })
}
