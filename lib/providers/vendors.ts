/** A provider: where it is, how to sign in, and how it departs from its protocol. */
export interface Vendor {
  protocol: 'anthropic' | 'responses' | 'chat'
  /** Left out if the user must say where the server is. */
  baseUrl?: string
  baseUrlVariable?: string
  /** Whether `/v1` is added to any base URL that lacks it, or only to one with no path at all. */
  addV1?: 'always' | 'to-bare-host'
  /** The first that is set holds the key. */
  keyVariables: readonly string[]
  keyOptional?: true
  minOutputTokens?: number
  /** Its id in @pydantic/genai-prices. */
  priceList?: string
  /** It drops the start of a prompt that is too long, and reports no error. */
  truncatesPrompts?: true
  chat?: ChatDialect
}

/** How a vendor's Chat Completions differ from those of a plain local server. */
export interface ChatDialect {
  capField?: 'max_completion_tokens'
  /** The effort goes in `reasoning.effort`, not in `reasoning_effort`. */
  nestedEffort?: true
  responseFormat?: 'strict' | 'unsupported'
  /** Models whose ids start with this cache a prompt only when asked to. */
  cacheOptInPrefix?: string
  /** What to put on a past call that has no thought signature, where one is demanded. */
  standInSignature?: string
  /** `usage.cost` is the charge in US dollars. */
  reportsCost?: true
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
      chat: {
        capField: 'max_completion_tokens',
        nestedEffort: true,
        responseFormat: 'strict',
        cacheOptInPrefix: 'anthropic/',
        reportsCost: true,
      },
    },
    nvidia: {
      protocol: 'chat',
      baseUrl: 'https://integrate.api.nvidia.com/v1',
      keyVariables: ['NVIDIA_API_KEY'],
      chat: { responseFormat: 'unsupported' },
    },
    gemini: {
      protocol: 'chat',
      baseUrl: 'https://generativelanguage.googleapis.com/v1beta/openai',
      keyVariables: ['GEMINI_API_KEY'],
      priceList: 'google',
      chat: { standInSignature: 'skip_thought_signature_validator' },
    },
    ollama: {
      protocol: 'chat',
      baseUrl: 'http://localhost:11434/v1',
      addV1: 'to-bare-host',
      keyVariables: [],
      keyOptional: true,
      truncatesPrompts: true,
    },
    local: {
      protocol: 'chat',
      addV1: 'to-bare-host',
      keyVariables: ['LOCAL_API_KEY', 'VLLM_API_KEY', 'LLAMA_API_KEY'],
      keyOptional: true,
    },
  }),
)

/** Every environment variable from which a key is read. */
export const KEY_VARIABLES: readonly string[] = [...VENDORS.values()].flatMap((vendor) => vendor.keyVariables)
