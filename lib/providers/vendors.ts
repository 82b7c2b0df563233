/** The wire formats. `protocols/registry.ts` has the adapter for each. */
export type ProtocolName = 'anthropic' | 'responses' | 'chat'

/** A provider: its address, its credentials, and how it deviates from its protocol. */
export interface Vendor {
  protocol: ProtocolName
  /** Omitted if the user must supply the server's address. */
  baseUrl?: string
  baseUrlVariable?: string
  /** Whether `/v1` is added to any base URL that lacks it, or only to one with no path at all. */
  addV1?: 'always' | 'to-bare-host'
  /** The key is read from the first of these that is set. */
  keyVariables: readonly string[]
  keyOptional?: true
  minOutputTokens?: number
  /** Its id in @pydantic/genai-prices. */
  priceList?: string
  /** It routes each call to one of several hosts, so the listed price applies only to some of them. */
  priceVaries?: true
  /** Its usage holds the charge in US dollars. */
  reportsCost?: true
  /** The context window is looked up through Ollama's native API instead of `/models`. */
  hasOllamaApi?: true
  /** It drops the start of a prompt that is too long, and reports no error. */
  truncatesPrompts?: true
  chat?: ChatDialect
}

/** How a vendor's Chat Completions differ from those of a plain local server. */
export interface ChatDialect {
  capField?: 'max_completion_tokens'
  /** The effort goes in `reasoning.effort`, not in `reasoning_effort`. */
  nestedEffort?: true
  /** It always reports usage, and has no `stream_options` to ask for that. */
  noStreamOptions?: true
  /** By default, accepts OpenAI's subset of JSON Schema. `grammar` accepts nearly all of JSON Schema. */
  responseFormat?: 'strict' | 'grammar' | 'unsupported'
  /** Models whose ids match require `reasoning_content` on every past reply with tool calls, even if empty. */
  reasoningRequiredFor?: RegExp
  /** Models whose ids start with this cache a prompt only when asked to. */
  cacheOptInPrefix?: string
  /** The placeholder for a past call that has no thought signature, where the vendor requires one. */
  placeholderSignature?: string
}

/** The built-in providers, by the name that comes before the colon. */
export const VENDORS: ReadonlyMap<string, Vendor> = new Map(
  Object.entries<Vendor>({
    anthropic: {
      protocol: 'anthropic',
      baseUrl: 'https://api.anthropic.com/v1',
      baseUrlVariable: 'ANTHROPIC_BASE_URL',
      addV1: 'always',
      keyVariables: ['ANTHROPIC_API_KEY'],
      priceList: 'anthropic',
    },
    openai: {
      protocol: 'responses',
      baseUrl: 'https://api.openai.com/v1',
      baseUrlVariable: 'OPENAI_BASE_URL',
      keyVariables: ['OPENAI_API_KEY'],
      minOutputTokens: 16,
      priceList: 'openai',
    },
    openrouter: {
      protocol: 'chat',
      baseUrl: 'https://openrouter.ai/api/v1',
      keyVariables: ['OPENROUTER_API_KEY'],
      minOutputTokens: 16,
      priceList: 'openrouter',
      priceVaries: true,
      reportsCost: true,
      chat: {
        capField: 'max_completion_tokens',
        nestedEffort: true,
        responseFormat: 'strict',
        cacheOptInPrefix: 'anthropic/',
      },
    },
    nvidia: {
      protocol: 'chat',
      baseUrl: 'https://integrate.api.nvidia.com/v1',
      keyVariables: ['NVIDIA_API_KEY'],
      chat: { responseFormat: 'unsupported', reasoningRequiredFor: /deepseek|kimi/i },
    },
    gemini: {
      protocol: 'chat',
      baseUrl: 'https://generativelanguage.googleapis.com/v1beta/openai',
      keyVariables: ['GEMINI_API_KEY'],
      priceList: 'google',
      chat: { placeholderSignature: 'skip_thought_signature_validator' },
    },
    deepseek: {
      protocol: 'chat',
      baseUrl: 'https://api.deepseek.com',
      keyVariables: ['DEEPSEEK_API_KEY'],
      priceList: 'deepseek',
      chat: { responseFormat: 'unsupported', reasoningRequiredFor: /./ },
    },
    groq: {
      protocol: 'chat',
      baseUrl: 'https://api.groq.com/openai/v1',
      keyVariables: ['GROQ_API_KEY'],
      priceList: 'groq',
      chat: { capField: 'max_completion_tokens' },
    },
    mistral: {
      protocol: 'chat',
      baseUrl: 'https://api.mistral.ai/v1',
      keyVariables: ['MISTRAL_API_KEY'],
      priceList: 'mistral',
      chat: { noStreamOptions: true, responseFormat: 'strict' },
    },
    xai: {
      protocol: 'responses',
      baseUrl: 'https://api.x.ai/v1',
      keyVariables: ['XAI_API_KEY'],
      minOutputTokens: 16,
      priceList: 'x-ai',
      reportsCost: true,
    },
    ollama: {
      protocol: 'chat',
      baseUrl: 'http://localhost:11434/v1',
      addV1: 'to-bare-host',
      keyVariables: [],
      keyOptional: true,
      truncatesPrompts: true,
      hasOllamaApi: true,
      chat: { responseFormat: 'grammar' },
    },
    local: {
      protocol: 'chat',
      addV1: 'to-bare-host',
      keyVariables: ['LOCAL_API_KEY', 'VLLM_API_KEY', 'LLAMA_API_KEY'],
      keyOptional: true,
      chat: { responseFormat: 'grammar', reasoningRequiredFor: /deepseek|kimi/i },
    },
  }),
)

/** The provider that a host belongs to, of those that are not on the user's own machine. */
export function providerAt(hostname: string): string | undefined {
  return [...VENDORS].find(
    ([, { baseUrl }]) => baseUrl?.startsWith(`https://${hostname}/`) || baseUrl === `https://${hostname}`,
  )?.[0]
}

const FREE_PATHS = new Map([
  ['GET', /\/models(\/[\w.:-]+)?$/],
  ['POST', /\/(messages\/count_tokens|responses\/input_tokens|moderations)$/],
])

/** The end of a request's path, if providers answer that free of charge: it lists models, counts tokens or moderates. */
export function freePathIn(method: string, path: string): string | undefined {
  return FREE_PATHS.get(method)?.exec(path)?.[0]
}

/** Every environment variable from which a key is read. */
export const KEY_VARIABLES: readonly string[] = [...VENDORS.values()].flatMap((vendor) => vendor.keyVariables)
