import type { Response } from 'undici'
import { z } from 'zod'
import { builtInTool, type Tool } from '../agent/index.js'
import { messageOf, StepbookError } from '../errors.js'
import { clip } from '../formats/phrases.js'
import { maskText } from '../formats/secrets.js'
import { checkOptions, positiveCount, seconds } from '../run/index.js'
import { isListed, parseHost } from './hosts.js'
import { PAGE_CHARACTERS } from './page.js'

const MAX_REDIRECTS = 5
const REDIRECTS = new Set([301, 302, 303, 307, 308])

interface FetchOptions {
  /** Such as `example.com`, `*.example.com` or `localhost:8080`. Every redirect must match this list too. */
  hosts: readonly string[]
  /** The maximum number of body bytes to read, after decompression. Default 2,000,000. */
  maxBytes?: number
  /** For the whole call. Default 30. */
  timeoutSeconds?: number
}

const hostRule = 'it must be a host with no scheme or path, such as "example.com", "*.example.com" or "localhost:8080"'
const optionsSchema = z.strictObject(
  {
    hosts: z
      .array(z.string(hostRule).refine(parseHost, hostRule), 'it must be a list of hosts')
      .min(1, 'it must not be empty'),
    maxBytes: positiveCount.optional(),
    timeoutSeconds: seconds.optional(),
  },
  'it must be an object with hosts',
)

/** Tools that use the network. */
export const net = {
  /** Creates the tool `net.fetch`, which GETs text from these hosts and no others. */
  fetch(options: FetchOptions): Tool<{ url: string; offset?: number }, string> {
    checkOptions(optionsSchema, options, 'net.fetch')
    const { hosts, maxBytes = 2_000_000, timeoutSeconds = 30 } = options
    return builtInTool({
      name: 'net.fetch',
      description: `GET the text at a URL. Hosts: ${hosts.join(', ')}.`,
      input: z.object({ url: z.string(), offset: z.number().min(0).optional() }),
      readOnly: true,
      timeoutSeconds,
      async run({ url, offset = 0 }, { signal }) {
        const { fetch } = await import('undici')
        const dispatcher = (await import('../proxy.js')).dispatcherFor(signal)
        const get = (target: URL): Promise<Response> =>
          fetch(target, { dispatcher, signal, redirect: 'manual' }).catch(failureAt(target))
        try {
          const response = await follow(url, hosts, get)
          const text = await textOf(response, maxBytes).catch(failureAt(new URL(response.url)))
          return `HTTP ${response.status}\n${pageAt(text, offset)}`
        } finally {
          await dispatcher.destroy()
        }
      },
    })
  },
}

function failureAt({ host }: URL): (error: unknown) => never {
  return (error) => {
    if (error instanceof StepbookError) throw error
    const why = messageOf((error instanceof Error && error.cause) || error)
    throw new StepbookError('fetch_failed', `${host} could not be fetched: ${why}.`)
  }
}

async function follow(
  first: string,
  hosts: readonly string[],
  get: (url: URL) => Promise<Response>,
): Promise<Response> {
  let url = listedUrl(first, undefined, hosts)
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await get(url)
    const location = response.headers.get('location')
    if (!REDIRECTS.has(response.status) || location === null) return response
    await response.body?.cancel()
    url = listedUrl(location, url, hosts)
  }
  throw new StepbookError('fetch_failed', `${clip(first, 200)} redirects more than ${MAX_REDIRECTS} times.`)
}

function listedUrl(text: string, from: URL | undefined, hosts: readonly string[]): URL {
  const url = URL.canParse(text, from?.href) ? new URL(text, from) : undefined
  const listed = hosts.flatMap((host) => parseHost(host) ?? [])
  if (url && isListed(url, listed)) return url
  const what = from ? `the redirect to ${clip(text, 200)}` : clip(text, 200)
  throw new StepbookError('host_refused', `${what} is refused. Use an http or https URL on: ${hosts.join(', ')}.`)
}

async function textOf({ body, headers }: Response, maxBytes: number): Promise<string> {
  const chunks: Uint8Array[] = []
  let size = 0
  const stream: AsyncIterable<Uint8Array> | Uint8Array[] = body ?? []
  for await (const chunk of stream) {
    chunks.push(chunk)
    if ((size += chunk.length) > maxBytes) break
  }
  const type = headers.get('content-type') ?? 'no type'
  const bytes = Buffer.concat(chunks).subarray(0, maxBytes)
  const text = decoderFor(type, bytes).decode(bytes)
  if (text.includes('\0')) throw new StepbookError('binary_file', `the reply is binary (${clip(type, 100)}), not text.`)
  return size > maxBytes ? `${text}\n[The rest is not fetched: it is over the limit of ${maxBytes} bytes.]` : text
}

/** An older page names its charset only in a `meta` tag. */
function decoderFor(contentType: string, bytes: Buffer): InstanceType<typeof TextDecoder> {
  const tags = contentType.includes('html') ? (bytes.toString('latin1', 0, 1024).match(/<meta[^>]*/gi) ?? []) : []
  try {
    return new TextDecoder(/charset=["']?([\w-]+)/i.exec([contentType, ...tags].join(' '))?.[1])
  } catch {
    return new TextDecoder()
  }
}

/** Pages here are counted in characters, since a web page may be one line. */
function pageAt(unmasked: string, offset: number): string {
  const text = maskText(unmasked)
  const end = offset + PAGE_CHARACTERS
  const notice = `\n[Characters ${offset} to ${end} of ${text.length}. For more, call again with offset ${end}.]`
  return text.slice(offset, end).toWellFormed() + (end < text.length ? notice : '')
}
