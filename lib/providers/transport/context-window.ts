import { request } from 'undici'
import { z } from 'zod'
import { jsonIn } from '../../formats/json.js'
import { dispatcherFor } from '../../proxy.js'
import type { Endpoint } from '../endpoint.js'
import { lenient, maybeText, PROTOCOLS } from '../protocols/index.js'

const LOOK_UP_SECONDS = 10

const size = lenient(z.number().positive())

/**
 * Each server names the context size differently: llama.cpp, vLLM, Groq, Mistral, Anthropic and OpenRouter, in order.
 */
const Listing = z.object({
  data: z.array(
    z.object({
      id: maybeText,
      meta: lenient(z.object({ n_ctx: size, n_ctx_train: size })),
      max_model_len: size,
      context_window: size,
      max_context_length: size,
      max_input_tokens: size,
      context_length: size,
    }),
  ),
})

const Shown = z.object({ parameters: maybeText, model_info: lenient(z.record(z.string(), z.unknown())) })
const Loaded = z.object({ models: z.array(z.object({ name: z.string(), context_length: size })) })

/** The size of a model's context window, if its server reports it. Throws if the server is temporarily unavailable. */
export async function askContextTokens(endpoint: Endpoint, signal: AbortSignal): Promise<number | undefined> {
  if (endpoint.vendor.hasOllamaApi) return askOllama(endpoint, signal)
  const models = Listing.safeParse(await fetchJson(endpoint, `${endpoint.baseUrl}/models`, signal)).data?.data ?? []
  // llama.cpp serves its one model under any name.
  const model = models.find(({ id }) => id === endpoint.id) ?? (models.length === 1 ? models[0] : undefined)
  const { id, meta, ...sizes } = model ?? {}
  return [meta?.n_ctx, ...Object.values(sizes), meta?.n_ctx_train].find((each) => typeof each === 'number')
}

/** Unless the model sets `num_ctx`, Ollama picks a window of its own, which shows only while the model is loaded. */
async function askOllama(endpoint: Endpoint, signal: AbortSignal): Promise<number | undefined> {
  const { id: model, baseUrl, firstByteSeconds } = endpoint
  const api = `${baseUrl.replace(/\/v1$/, '')}/api`
  const shown = Shown.safeParse(await fetchJson(endpoint, `${api}/show`, signal, { model })).data
  const { parameters = '', model_info = {} } = shown ?? {}
  const trained = size.parse(model_info[`${String(model_info['general.architecture'])}.context_length`])
  const set = /^num_ctx\s+([1-9]\d*)/m.exec(parameters)?.[1]
  if (set !== undefined) return Math.min(Number(set), trained ?? Infinity)
  if (trained === undefined) return undefined

  const names = [model, `${model}:latest`].map((name) => name.toLowerCase())
  const loadedModels = async (): Promise<z.infer<typeof Loaded>['models'] | undefined> => {
    const loaded = Loaded.safeParse(await fetchJson(endpoint, `${api}/ps`, signal)).data
    return loaded?.models.filter(({ name }) => names.includes(name.toLowerCase()))
  }
  let loaded = await loadedModels()
  if (loaded?.length === 0) {
    // With no prompt, this only loads the model, as the call that follows would.
    await fetchJson(endpoint, `${api}/generate`, signal, { model }, firstByteSeconds)
    loaded = await loadedModels()
  }
  return loaded?.[0]?.context_length ?? trained
}

/** Returns undefined if the server has no such route. */
async function fetchJson(
  { key, headers, vendor, proxyVariables }: Endpoint,
  url: string,
  stop: AbortSignal,
  body?: object,
  seconds = LOOK_UP_SECONDS,
): Promise<unknown> {
  const signal = AbortSignal.any([stop, AbortSignal.timeout(Math.min(seconds * 1000, 2 ** 31 - 1))])
  const dispatcher = dispatcherFor(signal, proxyVariables)
  try {
    const response = await request(url, {
      dispatcher,
      signal,
      method: body ? 'POST' : 'GET',
      headers: {
        ...PROTOCOLS[vendor.protocol].headers(key),
        ...headers,
        'user-agent': 'stepbook',
        'content-type': 'application/json',
      },
      body: body && JSON.stringify(body),
    })
    if ([429, 502, 503, 504].includes(response.statusCode)) throw new Error(`HTTP ${response.statusCode}`)
    return response.statusCode === 200 ? jsonIn(await response.body.text()) : undefined
  } finally {
    await dispatcher.destroy()
  }
}
