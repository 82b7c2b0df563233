/** The calls that wait for room in one budget. Only the first is woken, so a settlement costs the same for any number. */
export type Line = Set<Place>

/** Has the first in a line look for room again. */
export function wakeFirst(line: Line): void {
  line.values().next().value?.wake?.()
}

/** One call's place in a line. It keeps the place until it leaves, which wakes the next. */
export class Place {
  wake?: () => void
  private line?: Line

  /** Resolves when this is first in the line, and there may be room. */
  wait(line: Line, signal: AbortSignal): Promise<void> {
    if (line !== this.line) this.leave()
    this.line = line.add(this)
    return new Promise((resolve, reject) => {
      signal.throwIfAborted()
      const abort = (): void => reject(signal.reason)
      signal.addEventListener('abort', abort, { once: true })
      this.wake = () => {
        signal.removeEventListener('abort', abort)
        resolve()
      }
    })
  }

  leave(): void {
    if (this.line?.delete(this)) wakeFirst(this.line)
    this.line = undefined
  }
}
