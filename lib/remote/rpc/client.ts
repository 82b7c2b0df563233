import { pipeline } from 'node:stream/promises'
import { Refusal, StepbookError } from '../../errors.js'
import { clip } from '../../formats/phrases.js'
import { describeIssues } from '../../formats/typed.js'
import type { RemoteOptions } from '../options.js'
import { connect, type Channel, type Link } from '../ssh/index.js'
import type { Target } from '../targets.js'
import { install, type Installation } from './install.js'
import { VERBS, type Replies, type Requests, type Verb } from './protocol.js'
import { frameSchema, MARK, Reader } from './wire.js'

/** One reply, and the stream in which any bytes follow it. */
interface ReplyWithBytes<Reply> {
  reply: Reply
  bytes: (size: number) => AsyncGenerator<Buffer>
}

/** A connection to a host, on which this build of Stepbook has been installed. */
export class Host {
  private constructor(
    readonly target: Target,
    private readonly link: Link,
    private readonly installation: Installation,
    private readonly options: RemoteOptions,
  ) {}

  static async open(target: Target, options: RemoteOptions): Promise<Host> {
    const link = await connect(target, options)
    try {
      return new Host(target, link, await install(link, target, options), options)
    } catch (error) {
      link.close()
      throw error
    }
  }

  static async withConnection<Result>(
    target: Target,
    options: RemoteOptions,
    work: (host: Host) => Promise<Result>,
  ): Promise<Result> {
    const host = await Host.open(target, options)
    try {
      return await work(host)
    } finally {
      host.close()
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
    for await (const { reply } of this.stream(verb, request, body)) return reply
    throw this.failure('it sent no reply')
  }

  /** Yields each reply. The host stops its work once the caller stops reading. */
  async *stream<Each extends Verb>(
    verb: Each,
    request: Requests[Each],
    body?: AsyncIterable<Buffer>,
  ): AsyncGenerator<ReplyWithBytes<Replies[Each]>> {
    const channel = await this.link.exec([...this.installation.argv, 'serve', verb])
    const reader = new Reader(channel.stdout)
    const sending = send(channel, request, body)
    const explained = async (error: unknown): Promise<never> => {
      channel.stdin.end()
      channel.stdout.resume()
      // A lost connection explains any other error, and `done` rejects with it.
      await channel.done
      throw sending.error ?? error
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
        else if ('error' in frame) throw sending.error ?? this.errorOf(frame.error)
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
    throw this.failure(`its reply is invalid, since ${describeIssues(parsed.error)}`)
  }

  private errorOf({ code, message, isRefusal }: { code: string; message: string; isRefusal: boolean }): StepbookError {
    return new (isRefusal ? Refusal : StepbookError)(code, `on ${this.target.name}: ${message}`)
  }

  failure(why: string): StepbookError {
    return new StepbookError('box_failed', `Stepbook failed on ${this.target.name}: ${why}`)
  }
}

/**
 * Sends a request, and leaves stdin open. If the body cannot be read, `error` is set, and the host sees it end early.
 */
function send({ stdin }: Channel, request: object, body: AsyncIterable<Buffer> | undefined): { error?: Error } {
  const sending: { error?: Error } = {}
  async function* all(): AsyncGenerator<Buffer> {
    yield Buffer.from(`${JSON.stringify(request)}\n`)
    try {
      yield* body ?? []
    } catch (error) {
      if (error instanceof Error) sending.error = error
      stdin.end()
    }
  }
  // A write fails only if the host has stopped reading, and its answer says why it has.
  pipeline(all(), stdin, { end: false }).catch(() => undefined)
  return sending
}
