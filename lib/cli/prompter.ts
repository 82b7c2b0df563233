import type { Prompter, Waiting } from '../run/index.js'
import { paint, type Screen } from './screen.js'
import { hintFor } from './summary.js'

interface Footer {
  hide(): void
  show(): void
}

/** Asks questions on the terminal, one at a time. Returns undefined if there is no terminal. */
export function terminalPrompter(screen: Screen, footer: Footer): Prompter | undefined {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return undefined
  let previous: Promise<unknown> = Promise.resolve()

  async function prompt(waiting: Waiting, signal: AbortSignal): Promise<string | undefined> {
    // Lets the warning about a rejected answer reach the screen first, so that it appears above the question.
    await new Promise((resolve) => setTimeout(resolve, 50))
    if (signal.aborted || process.stdin.readableEnded) return undefined
    footer.hide()
    screen.print([paint('yellow', '? '), paint('bold', waiting.id), ` ${waiting.message}${hintFor(waiting)}`])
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

/** Reads one line, or undefined on Ctrl-D. The terminal does the editing, so Ctrl-C is still a signal. */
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
