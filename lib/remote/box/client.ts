import { pipeline } from 'node:stream/promises'
import { Refusal, StepbookError } from '../../errors.js'
import { clip } from '../../formats/phrases.js'
import { describeIssues } from '../../formats/typed.js'
import type { RemoteOptions } from '../options.js'
import type { Channel } from '../ssh/channel.js'
import type { Link } from '../ssh/link.js'
import type { Target } from '../targets.js'
import { install, type Installation } from './install.js'
import { VERBS, type Replies, type Requests, type Verb } from './protocol.js'
import { frameSchema, MARK, Reader } from './wire.js'

/** One reply, and the stream in which any bytes follow it. */
export interface Answer<Reply> {
  reply: Reply
  bytes: (size: number) => AsyncGenerator<Buffer>
}

/** Another machine that has this build of Stepbook, over one connection. */
export class Box {
  private constructor(
    readonly target: Target,
    private readonly link: Link,
    private readonly installation: Installation,
    private readonly options: RemoteOptions,
  ) {}

  static async open(target: Target, options: RemoteOptions): Promise<Box> {
    const { connect } = await import('../ssh/connect.js')
    const link = await connect(target, options)
    try {
      return new Box(target, link, await install(link, target, options), options)
    } catch (error) {
      link.close()
      throw error
    }
  }

  static async visit<Result>(
    target: Target,
    options: RemoteOptions,
    work: (box: Box) => Promise<Result>,
  ): Promise<Result> {
    const box = await Box.open(target, options)
    try {
      return await work(box)
    } finally {
      box.close()
    }
  }

  get root(): string {
    return this.installation.root
  }

  async call<Each extends Verb>(
    verb: Each,
    request: Requests[Each],
    body?: AsyncIterable<Buffer>,
  ): Promise<Replies[Each]> {
    for await (const { reply } of this.converse(verb, request, body)) return reply
    throw this.failure('it gave no answer')
  }

  /** Yields each reply. The box stops what it is doing once the caller stops listening. */
  async *converse<Each extends Verb>(
    verb: Each,
    request: Requests[Each],
    body?: AsyncIterable<Buffer>,
  ): AsyncGenerator<Answer<Replies[Each]>> {
    const channel = await this.link.exec([...this.installation.argv, 'serve', verb])
    const reader = new Reader(channel.stdout)
    const sending = send(channel, request, body)
    const explained = async (error: unknown): Promise<never> => {
      channel.stdin.end()
      channel.stdout.resume()
      // A connection that was cut explains everything else.
      await channel.done
      throw sending.fault ?? error
    }
    const bytes = async function* (size: number): AsyncGenerator<Buffer> {
      try {
        yield* reader.bytes(size)
      } catch (error) {
        await explained(error)
      }
    }

    try {
      for (let line; (line = await reader.line().catch(explained)) !== undefined;) {
        if (!line.startsWith(MARK)) continue
        const frame = frameSchema.parse(JSON.parse(line.slice(MARK.length)))
        if ('note' in frame) this.options.onNote?.(frame.note)
        else if ('error' in frame) throw sending.fault ?? this.errorOf(frame.error)
        else yield { reply: this.replyOf(verb, frame.reply), bytes }
      }
      const { code, stderr } = await channel.done
      if (code !== 0) throw this.failure(clip(stderr.trim(), 2000) || `it ended with ${code ?? 'a signal'}`)
    } finally {
      channel.stdin.end()
    }
  }

  close(): void {
    this.link.close()
  }

  private replyOf<Each extends Verb>(verb: Each, reply: unknown): Replies[Each] {
    const parsed = VERBS[verb].reply.safeParse(reply)
    if (parsed.success) return parsed.data
    throw this.failure(`its answer was turned down, since ${describeIssues(parsed.error)}`)
  }

  private errorOf({ code, message, isRefusal }: { code: string; message: string; isRefusal: boolean }): StepbookError {
    return new (isRefusal ? Refusal : StepbookError)(code, `on ${this.target.name}: ${message}`)
  }

  failure(why: string): StepbookError {
    return new StepbookError('box_failed', `Stepbook failed on ${this.target.name}: ${why}`)
  }
}

/** Sends a request, and leaves stdin open. If the body cannot be read, `fault` says why, and the box sees it end short. */
function send({ stdin }: Channel, request: object, body: AsyncIterable<Buffer> | undefined): { fault?: Error } {
  const sending: { fault?: Error } = {}
  async function* all(): AsyncGenerator<Buffer> {
    yield Buffer.from(`${JSON.stringify(request)}\n`)
    try {
      yield* body ?? []
    } catch (error) {
      if (error instanceof Error) sending.fault = error
      stdin.end()
    }
  }
  // A write fails only if the box has stopped reading, and its answer says why it has.
  pipeline(all(), stdin, { end: false }).catch(() => undefined)
  return sending
}
