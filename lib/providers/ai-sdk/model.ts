import { Refusal } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import type { Model } from '../model.js'

/** A language model from a provider of the AI SDK, version 6 or 7, such as `azure('my-deployment')`. */
export interface AiSdkModel {
  readonly specificationVersion: string
  readonly provider: string
  readonly modelId: string
  doStream(options: never): PromiseLike<{ stream: unknown }>
}

const VERSIONS = ['v3', 'v4']

/** Our names for the providers whose own differ, so that their prices are found. The first match counts. */
const PROVIDERS = Object.entries({ bedrock: /bedrock/, vertex: /vertex/, gemini: /^google/ })

export function isAiSdkModel(value: unknown): value is AiSdkModel {
  return isObject(value) && 'specificationVersion' in value
}

/** `PROVIDER:ID`. The SDK's `provider` also names an API, as in `openai.responses`. */
export function nameOfAiSdkModel({ provider, modelId }: AiSdkModel): string {
  const [name = provider.replace(/\..*/, '')] = PROVIDERS.find(([, pattern]) => pattern.test(provider)) ?? []
  return `${name}:${modelId}`
}

/** Makes a `Model` of it. Throws a `Refusal` if it speaks another version of the interface. */
export function fromAiSdk(model: AiSdkModel): Model {
  const name = nameOfAiSdkModel(model)
  if (!VERSIONS.includes(model.specificationVersion) || typeof model.doStream !== 'function') {
    throw new Refusal('bad_model', `${name} is not a language model of AI SDK 6 or 7. Update its provider's package.`)
  }
  return {
    name,
    minOutputTokens: model.provider.endsWith('.responses') ? 16 : undefined,
    async generate(request) {
      const { callAiSdk } = await import('./call.js')
      const send = (options: object): PromiseLike<{ stream: unknown }> => model.doStream(options as never)
      return callAiSdk({ name, version: model.specificationVersion, send }, request)
    },
  }
}
