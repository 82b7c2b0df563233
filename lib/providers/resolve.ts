import path from 'node:path'
import { Refusal } from '../errors.js'
import type { ServedModel } from './connect.js'
import type { Model, ModelConfig, RateLimits } from './model.js'
import { providerOf, resolveScriptPath, scriptOf } from './model-name.js'
import { withCheckedReplies } from './custom-model.js'
import { pricingFor, type BilledCall, type Price, type Pricing } from './pricing/index.js'
import { throttleFor, type Throttle } from './throttle.js'

/** `PROVIDER:ID` or `scripted:FILE`, a provider's model with custom settings, or a custom `Model`. */
export type ModelChoice = string | ModelConfig | Model

/** A model that is ready to call, with its pricing and rate limiter. */
export interface PricedModel {
  model: Model & Partial<ServedModel>
  pricing: Pricing
  throttle?: Throttle
}

/** Returns a substitute for the named model, if there is one. It is charged at the named model's price. */
export type SubstituteModel = (name: string | undefined) => Model | undefined

interface ModelContext {
  /** The run's default model. `baseUrl` is the URL given for its provider. */
  main: ModelChoice | undefined
  baseUrl: string | undefined
  prices: Record<string, Price> | undefined
  standIn?: SubstituteModel
  /** The folder that an agent's relative script path is resolved against. */
  folder: string
  /** The script turns played by earlier processes of this run. */
  played(): { model: string; turn: number }[]
  /** A model's charges in earlier processes of this run. */
  charged(model: string): BilledCall[]
}

/** The models of one run. Each is created once, so that agents share their position in a script. */
export class Models {
  private readonly cache = new Map<ModelChoice | undefined, Promise<PricedModel>>()

  constructor(private readonly context: ModelContext) {}

  /** Returns the given model, or the run's default. */
  get(given: ModelChoice | undefined = this.context.main): Promise<PricedModel> {
    const choice = typeof given === 'string' ? resolveScriptPath(given, this.context.folder) : given
    const model = this.cache.get(choice) ?? this.create(choice)
    this.cache.set(choice, model)
    return model
  }

  private async create(choice: ModelChoice | undefined): Promise<PricedModel> {
    const config = typeof choice === 'string' ? { name: choice } : choice
    const substitute = this.context.standIn?.(config?.name)
    const model = substitute ?? (await this.connect(config))
    const throttle =
      config && !substitute
        ? await throttleFor('generate' in config ? config : this.withRunDefaults(config))
        : undefined
    const name = config?.name ?? model.name
    return { model, throttle, pricing: await pricingFor(name, this.context.prices, () => this.context.charged(name)) }
  }

  private async connect(config: ModelConfig | Model | undefined): Promise<Model> {
    if (!config) {
      const advice = 'Give --model PROVIDER:ID, or set "model" in the envelope or on the agent.'
      throw new Refusal('no_model', `an agent needs a model, and the run has none. ${advice}`)
    }
    if ('generate' in config) return withCheckedReplies(config)
    const name = resolveScriptPath(config.name, this.context.folder)
    const script = scriptOf(name)
    if (script !== undefined) {
      const { loadScript, playScript } = await import('./scripted.js')
      // A script is identified by its file's name, so that it keeps its position when the run moves.
      const played = this.context.played().filter(({ model }) => path.basename(model) === path.basename(name))
      const turns = played.map(({ turn }) => turn)
      return playScript(name, await loadScript(script), turns)
    }
    const { connect } = await import('./connect.js')
    return connect(this.withRunDefaults(config))
  }

  /**
   * A model from the same provider as the run's default inherits its URL and key, unless it sets its own URL. If it is
   * the same model, it also inherits the rate limits.
   */
  private withRunDefaults(config: ModelConfig): ModelConfig {
    const { main = 'local:' } = this.context
    const runModel: ModelConfig = typeof main === 'string' ? { name: main } : main
    if (config.baseUrl !== undefined || providerOf(runModel.name) !== providerOf(config.name)) return config
    const apiKey = config.apiKey ?? runModel.apiKey
    const limits: RateLimits = runModel.name === config.name ? runModel : {}
    const { concurrency = limits.concurrency, requestsPerMinute = limits.requestsPerMinute } = config
    return { ...config, baseUrl: this.context.baseUrl, apiKey, concurrency, requestsPerMinute }
  }
}
