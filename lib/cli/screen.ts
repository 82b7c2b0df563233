import { styleText } from 'node:util'
import { escapeControls } from '../formats/phrases.js'
import { toPlainJson } from '../formats/plain-json.js'

export type Colour = 'red' | 'green' | 'yellow' | 'cyan' | 'dim' | 'bold'

/** Text for the screen. It may come from a model or a tool, so it is never trusted with control characters. */
type Span = string | { colour: Colour; text: string }
export type Line = Span | Span[]

// Taken before `captureOutput` replaces them.
const writeOut = process.stdout.write.bind(process.stdout)
const writeErr = process.stderr.write.bind(process.stderr)

/** Text that is coloured wherever the stream allows it. */
export function paint(colour: Colour, text: string): { colour: Colour; text: string } {
  return { colour, text }
}

/** Writes a command's result, the only thing that goes to stdout. */
export function printResult(lines: Line[]): void {
  writeOut(lines.map((line) => `${render(line, process.stdout)}\n`).join(''))
}

/** Indented on a terminal. Control characters that `JSON.stringify` keeps are escaped, and the result is still JSON. */
export function printJson(value: unknown): void {
  printResult([toPlainJson(value, { indent: process.stdout.isTTY ? 2 : 0 })])
}

/** Passes on a command's output. On a terminal it goes by way of the screen, which then knows where a line has ended. */
export function passOn(stream: 'stdout' | 'stderr', chunk: Buffer): void {
  if (stream === 'stdout' && !(process.stdout.isTTY && process.stderr.isTTY)) writeOut(chunk)
  else process.stderr.write(chunk)
}

/** A unified diff, in colour. */
export function diffLines(diff: string): Line[] {
  return diff
    .split('\n')
    .map((line) => (/^[+-]/.test(line) ? paint(line.startsWith('+') ? 'green' : 'red', line) : line))
}

/** Ends the process once its output has drained, whatever a flow has left running. */
export async function exit(): Promise<never> {
  await Promise.all([writeOut, writeErr].map((write) => new Promise((resolve) => write('', resolve))))
  return exitNow()
}

/** Ends the process without waiting for its output. */
export function exitNow(): never {
  // An exit listener of the flow's that throws must end the process, as it does when nothing catches it.
  process.removeAllListeners('uncaughtException')
  return process.exit()
}

/** Stderr, as lines that scroll and, on a terminal, a footer that is redrawn beneath them. */
export class Screen {
  readonly isTerminal = isTerminal(process.stderr)
  private footer: Line[] = []
  private drawn = 0
  private isMidLine = false

  print(...lines: Line[]): void {
    const text = lines.map((line) => `${render(line, process.stderr)}\n`).join('')
    if (text !== '') this.write(this.isMidLine ? `\n${text}` : text, false)
  }

  /** Appends to the current line. */
  append(colour: Colour, text: string): void {
    if (text !== '') this.write(render(paint(colour, text), process.stderr), !text.endsWith('\n'))
  }

  /** The terminal has echoed the Enter that ended an answer. */
  noteEchoedNewline(): void {
    this.isMidLine = false
  }

  setFooter(lines: Line[]): void {
    this.footer = this.isTerminal ? lines : []
    this.write('', this.isMidLine)
  }

  /**
   * Redirects what the flow prints to this screen, so that stdout holds only the result and the footer stays intact.
   */
  captureOutput(): void {
    const write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      if (chunk.length > 0) this.write(chunk, chunk.at(-1) !== '\n' && chunk.at(-1) !== 0x0a)
      const done = rest.at(-1)
      if (typeof done === 'function') process.nextTick(done)
      return true
    }
    process.stdout.write = write
    process.stderr.write = write
  }

  private write(chunk: string | Uint8Array, endsMidLine: boolean): void {
    if (this.drawn > 0) writeErr(`\x1b[${this.drawn}A\x1b[J`)
    if (chunk.length > 0) writeErr(chunk)
    this.isMidLine = endsMidLine
    this.drawn = endsMidLine ? 0 : this.footer.length
    if (this.drawn === 0) return
    // With wrapping off, each line of the footer takes exactly one row.
    const rows = this.footer.map((line) => `${render(line, process.stderr).replaceAll('\n', ' ')}\n`)
    writeErr(`\x1b[?7l${rows.join('')}\x1b[?7h`)
  }
}

function isTerminal(stream: NodeJS.WriteStream): boolean {
  return Boolean(stream.isTTY) && process.env.TERM !== 'dumb'
}

function render(line: Line, stream: NodeJS.WriteStream): string {
  const hasColour = isTerminal(stream) && !process.env.NO_COLOR
  const spans = [line].flat().map((span) => {
    if (typeof span === 'string') return escapeControls(span)
    return hasColour
      ? styleText(span.colour, escapeControls(span.text), { validateStream: false })
      : escapeControls(span.text)
  })
  return spans.join('')
}
