import path from 'node:path'
import { Refusal } from '../errors.js'
import type { ServedModel } from './connect.js'
import type { Model, ModelConfig, RateLimits } from './model.js'
import { anchorModel, providerOf, scriptOf } from './model-name.js'
import { withCheckedReplies } from './own-model.js'
import { pricingFor, type BilledCall, type Price, type Pricing } from './pricing/index.js'
import { throttleFor, type Throttle } from './throttle.js'

/** `PROVIDER:ID` or `scripted:FILE`; a provider's model with settings of its own; or a model of your own. */
export type ModelChoice = string | ModelConfig | Model

/** A model that is ready to call, with what its calls cost. */
export interface PricedModel {
  model: Model & Partial<ServedModel>
  pricing: Pricing
  throttle?: Throttle
}

/** Returns a substitute for the named model, if there is one. It is charged at the named model's price. */
export type StandIn = (name: string | undefined) => Model | undefined

interface ModelContext {
  /** The run's own model, and the URL that was named for its provider. */
  main: ModelChoice | undefined
  baseUrl: string | undefined
  prices: Record<string, Price> | undefined
  standIn?: StandIn
  /** What the path of an agent's own script is relative to. */
  folder: string
  /** The turns that scripts played before this process. */
  played(): { model: string; turn: number }[]
  /** What a model's calls cost before this process. */
  charged(model: string): BilledCall[]
}

/** The models of one run. Each is created once, so that agents share their position in a script. */
export class Models {
  private readonly made = new Map<ModelChoice | undefined, Promise<PricedModel>>()

  constructor(private readonly context: ModelContext) {}

  /** The model that an agent names, or else the run's. */
  get(given: ModelChoice | undefined = this.context.main): Promise<PricedModel> {
    const choice = typeof given === 'string' ? anchorModel(given, this.context.folder) : given
    const made = this.made.get(choice) ?? this.make(choice)
    this.made.set(choice, made)
    return made
  }

  private async make(choice: ModelChoice | undefined): Promise<PricedModel> {
    const config = typeof choice === 'string' ? { name: choice } : choice
    const standIn = this.context.standIn?.(config?.name)
    const model = standIn ?? (await this.connect(config))
    const throttle =
      config && !standIn ? await throttleFor('generate' in config ? config : this.withShared(config)) : undefined
    const name = config?.name ?? model.name
    return { model, throttle, pricing: await pricingFor(name, this.context.prices, () => this.context.charged(name)) }
  }

  private async connect(config: ModelConfig | Model | undefined): Promise<Model> {
    if (!config) {
      const advice = 'Give --model PROVIDER:ID, or set "model" in the envelope or on the agent.'
      throw new Refusal('no_model', `an agent needs a model, and the run has none. ${advice}`)
    }
    if ('generate' in config) return withCheckedReplies(config)
    const name = anchorModel(config.name, this.context.folder)
    const script = scriptOf(name)
    if (script !== undefined) {
      const { loadScript, playScript } = await import('./scripted.js')
      // A script is identified by its file's name, so that it keeps its position when the run moves.
      const played = this.context.played().filter(({ model }) => path.basename(model) === path.basename(name))
      const turns = played.map(({ turn }) => turn)
      return playScript(name, await loadScript(script), turns)
    }
    const { connect } = await import('./connect.js')
    return connect(this.withShared(config))
  }

  /**
   * A model of the same provider as the run's own is reached in the same way, unless it names a URL of its own. The
   * run's very model keeps its limits too.
   */
  private withShared(config: ModelConfig): ModelConfig {
    const { main = 'local:' } = this.context
    const own: ModelConfig = typeof main === 'string' ? { name: main } : main
    if (config.baseUrl !== undefined || providerOf(own.name) !== providerOf(config.name)) return config
    const apiKey = config.apiKey ?? own.apiKey
    const limits: RateLimits = own.name === config.name ? own : {}
    const { concurrency = limits.concurrency, requestsPerMinute = limits.requestsPerMinute } = config
    return { ...config, baseUrl: this.context.baseUrl, apiKey, concurrency, requestsPerMinute }
  }
}
