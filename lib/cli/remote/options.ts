import type { RemoteOptions } from '../../remote/index.js'
import { readLine } from '../prompter.js'
import { Screen } from '../screen.js'

const SECONDS_BETWEEN_DRAWS = 0.1
const SECONDS_BETWEEN_LINES = 10

/** Options for a person at the command line. With no terminal nothing is asked, so an unknown host key is refused. */
export function remoteOptions({ dir, quiet = false }: { dir?: string; quiet?: boolean }): RemoteOptions {
  const screen = new Screen()
  const canAsk = process.stdin.isTTY && process.stderr.isTTY
  return {
    dir,
    ...(canAsk && { confirm: (question) => confirm(screen, question) }),
    ...(!quiet && { onNote: (message) => screen.print(message), onTransfer: transferMeter(screen) }),
  }
}

/** On a terminal, one line that is redrawn and goes at the end. Elsewhere, a line now and then if it takes long. */
export function transferMeter(screen: Screen, now = () => performance.now()): NonNullable<RemoteOptions['onTransfer']> {
  const gap = 1000 * (screen.isTerminal ? SECONDS_BETWEEN_DRAWS : SECONDS_BETWEEN_LINES)
  const shownAt = new Map<string, number>()
  return (what, done, total) => {
    const last = shownAt.get(what)
    if (done >= total) {
      shownAt.delete(what)
      return screen.setFooter([])
    }
    if (last !== undefined && now() - last < gap) return
    shownAt.set(what, now())
    const line = `${what}: ${size(done)} of ${size(total)} (${Math.floor((100 * done) / total)}%)`
    if (screen.isTerminal) screen.setFooter([line])
    else if (last !== undefined) screen.print(line)
  }
}

async function confirm(screen: Screen, question: string): Promise<boolean> {
  screen.setFooter([])
  screen.print(question)
  screen.append('yellow', 'yes or no> ')
  const answer = process.stdin.readableEnded ? undefined : await readLine(new AbortController().signal)
  if (answer === undefined) screen.append('yellow', '\n')
  else screen.noteEchoedNewline()
  return /^y(es)?$/i.test(answer?.trim() ?? '')
}

function size(bytes: number): string {
  if (bytes < 1e6) return `${Math.round(bytes / 1e3)} KB`
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(2)} GB`
}
