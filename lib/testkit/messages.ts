import { encode, TypedAnswer, type RunHandle, type Clock } from '../run/index.js'

/** A message that a test sends to its run. */
export interface TestMessage {
  name: string
  value: unknown
  /** How long after the start of the run it is sent. With `skipWaits`, that time passes at once. Default 0. */
  afterSeconds?: number
}

/** Sends a test's messages at their times. Each has a key of its own, so a resume gets only those that it lacks. */
export class TestSender {
  private unsent = 0

  constructor(
    private readonly messages: readonly TestMessage[],
    private readonly clock: Clock,
    /** For a resume: how much time had passed before it. */
    private readonly elapsedSeconds = 0,
  ) {}

  readonly willSend = (): boolean => this.unsent > 0

  readonly start = (run: RunHandle): void => {
    for (const [index, { name, value, afterSeconds = 0 }] of this.messages.entries()) {
      const content =
        value instanceof TypedAnswer
          ? { text: value.text }
          : { value: run.values.save(encode(value, `messages[${index}].value`)) }
      const send = (): void => {
        this.unsent--
        const at = new Date(this.clock.now()).toISOString()
        run.mailbox.addForTest({ type: 'message', id: `test-${index + 1}`, at, name, ...content })
      }
      const seconds = afterSeconds - this.elapsedSeconds
      this.unsent++
      if (seconds <= 0) send()
      else this.clock.wait(seconds, run.signal, () => !run.progress().isOnlyWaiting).then(send, () => undefined)
    }
  }
}
