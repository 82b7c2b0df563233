import path from 'node:path'
import { Refusal } from '../errors.js'
import { fromAiSdk, isAiSdkModel, nameOfAiSdkModel, type AiSdkModel } from './ai-sdk/index.js'
import type { ServedModel } from './connect.js'
import type { Model, ModelConfig, RateLimits } from './model.js'
import { providerOf, resolveScriptPath, scriptOf } from './model-name.js'
import { withCheckedReplies } from './custom-model.js'
import { pricingFor, type BilledCall, type Price, type Pricing } from './pricing/index.js'
import { throttleFor, type Throttle } from './throttle.js'

/** `PROVIDER:ID` or `scripted:FILE`, a provider's model with custom settings, an AI SDK model, or a custom `Model`. */
type ModelChoice = string | ModelConfig | AiSdkModel | Model

/** One model, or a list in which each stands in for those before it when a call to them fails. */
export type ModelChoices = ModelChoice | readonly ModelChoice[]

/** The choices as a list. */
export function listOfModels(choices: ModelChoices | undefined): ModelChoice[] {
  return choices === undefined ? [] : [choices].flat()
}

/** What the journal and `prices` call a model. */
export function nameOfModel(choice: ModelChoice): string {
  return typeof choice === 'string' ? choice : isAiSdkModel(choice) ? nameOfAiSdkModel(choice) : choice.name
}

/** A model that is ready to call, with its pricing and rate limiter. */
export interface PricedModel {
  model: Model & Partial<ServedModel>
  pricing: Pricing
  throttle?: Throttle
}

/** Returns a substitute for the named model, if there is one. It is charged at the named model's price. */
export type SubstituteModel = (name: string | undefined) => Model | undefined

interface ModelContext {
  /** The run's default model and its fallbacks. `baseUrl` is the URL given for the provider of the first. */
  defaults: ModelChoice[]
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

  private readonly prices = new Map<string, Promise<Pricing>>()

  constructor(private readonly context: ModelContext) {}

  /** Returns the given models, or the run's own. */
  all(given?: ModelChoices): Promise<PricedModel[]> {
    const [first, ...rest] = given === undefined ? this.context.defaults : listOfModels(given)
    return Promise.all([first, ...rest].map((choice) => this.get(choice)))
  }

  /** The settings of the run's model, if it is a built-in provider's or a script. */
  get mainConfig(): ModelConfig | undefined {
    const [main] = this.context.defaults
    if (typeof main === 'string') return { name: main, baseUrl: this.context.baseUrl }
    return main && !('generate' in main) && !isAiSdkModel(main) ? { baseUrl: this.context.baseUrl, ...main } : undefined
  }

  /** The price of a model that another SDK calls, and what a test or a rehearsal has put in its place. */
  async external(name: string): Promise<{ pricing: Pricing; standIn?: Model }> {
    const pricing = this.prices.get(name) ?? this.pricingOf(name)
    this.prices.set(name, pricing)
    return { pricing: await pricing, standIn: this.context.standIn?.(name) }
  }

  /** Returns the given model, or the run's default. */
  get(given: ModelChoice | undefined = this.context.defaults[0]): Promise<PricedModel> {
    const choice = typeof given === 'string' ? resolveScriptPath(given, this.context.folder) : given
    const model = this.cache.get(choice) ?? this.create(choice)
    this.cache.set(choice, model)
    return model
  }

  private async create(choice: ModelChoice | undefined): Promise<PricedModel> {
    const config = typeof choice === 'string' ? { name: choice } : isAiSdkModel(choice) ? fromAiSdk(choice) : choice
    const substitute = this.context.standIn?.(config?.name)
    const model = substitute ?? (await this.connect(config))
    const throttle =
      config && !substitute
        ? await throttleFor('generate' in config ? config : this.withRunDefaults(config))
        : undefined
    return { model, throttle, pricing: await this.pricingOf(config?.name ?? model.name) }
  }

  private pricingOf(name: string): Promise<Pricing> {
    return pricingFor(name, this.context.prices, () => this.context.charged(name))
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
   * A model from the same provider as the run's default inherits its URL, key and headers, unless it sets its own URL. If it is
   * the same model, it also inherits the rate limits.
   */
  private withRunDefaults(config: ModelConfig): ModelConfig {
    const [main = 'local:'] = this.context.defaults
    const runModel: ModelConfig = typeof main === 'string' || isAiSdkModel(main) ? { name: nameOfModel(main) } : main
    if (config.baseUrl !== undefined || providerOf(runModel.name) !== providerOf(config.name)) return config
    const { apiKey = runModel.apiKey, headers = runModel.headers } = config
    const limits: RateLimits = runModel.name === config.name ? runModel : {}
    const { concurrency = limits.concurrency, requestsPerMinute = limits.requestsPerMinute } = config
    return { ...config, baseUrl: this.context.baseUrl, apiKey, headers, concurrency, requestsPerMinute }
  }
}
