import { NO_SPEND } from '../envelope.js'
import { Refusal, StepbookError } from '../errors.js'
import { digestOf } from '../formats/digest.js'
import {
  assertPriced,
  breachFor,
  callsIn,
  describeObjection,
  Meter,
  objectionTo,
  ReplyStream,
  RequestLog,
  WEB_SEARCH,
  type ModelOutput,
} from '../metering/index.js'
import {
  loadExternal,
  ModelError,
  type Exchange,
  type ExternalRequest,
  type Model,
  type PlayedReply,
  type Upstream,
} from '../providers/index.js'
import { runStep, type StepHandle } from '../run/index.js'
import { ABANDONED, type RecordedRequests } from './recorded-requests.js'
import type { Head, Responder } from './responder.js'

/** The headers that the journal keeps. Others may name the user's account. */
const RECORDED_HEADERS = /^(content-type|(x-)?request-id|x-should-retry)$/
/** Nothing else bounds the retries of an SDK, so even a request that is rejected uses a round. */
const REJECTED = { ...NO_SPEND, rounds: 1 }

const OLD_OPENAI_MODEL = /^gpt-(3\.5|4(-|$)|4o-2024-05-13)/
const OLD_OUTPUT_LIMIT = 4096

/** The output of a model step that another SDK or program asked for. */
export interface ExternalOutput extends ModelOutput {
  /** The provider's own response, with its body packed. */
  response: Head & { body: Uint8Array }
  /** Set if its tool calls did not fit the envelope, so that a later step must count them. */
  uncounted?: true
}

/** Who answers a request: a provider's server, or a model of ours. `name` is `PROVIDER:ID`. */
export type Route = { name: string } & ({ connect(): Upstream | Promise<Upstream> } | { model: Model })

/** The same, with its key found. */
type Connected = { name: string } & ({ upstream: Upstream } | { model: Model })

/** Routes a request that must be sent. A replay needs no route, and so no key. */
export type Router = (request: ExternalRequest) => Promise<Route>

interface Call {
  caller: StepHandle
  request: ExternalRequest
  route: Router
  recorded: RecordedRequests
  responder: Responder
  exchange: Exchange
}

/** Runs a request as a model step. It makes one attempt, since the caller's SDK has retries of its own. */
export function requestStep(call: Call): Promise<{ output: ExternalOutput; id: string }> {
  const { caller, request, recorded, exchange } = call
  const { protocol, prompt, identity } = request
  const log = caller.run.shared(RequestLog)
  const logged = log.open(prompt)
  // Not the run's fingerprint, which ignores where the workspace is: the caller would run a reply's calls on old paths.
  const digest = digestOf(identity).slice(0, 16)
  let admitted: { route: Connected; meter: Meter } | undefined
  let id = ''

  return runStep(
    {
      name: protocol === 'embeddings' ? protocol : 'model',
      kind: 'model',
      input: { protocol, messages: prompt.messages.length, digest },
      request: () => logged.toRecord(),
      recordOf: () => recorded.take(digest),
      onId: (stepId) => (id = stepId),

      async admit(step) {
        const stored = request.continuesStored ? storedTokens(log, step) : 0
        admitted = await admit(call, step, (model) => stored + logged.inputTokens(model)).catch((error: unknown) => {
          if (error instanceof Refusal) return step.refuse(error)
          throw error
        })
        return admitted.meter.reservation
      },

      async body(_input, { attempt }, step): Promise<ExternalOutput> {
        if (!admitted) throw new Error('a model call was not admitted')
        const { route, meter } = admitted
        const reply = await send(call, route, meter, step, attempt)
        const calls = callsIn(reply.parts).map(({ name }) => name)
        const cap = cutOffBy(reply, request, meter, step)
        const isCounted = !cap && fitEnvelope(calls, step)
        meter.settleReply(reply, isCounted ? calls.length : 0)
        if (cap) throw cap

        const { parts, stop, usage } = reply
        const body = (await loadExternal()).packBody(exchange.body, parts, request)
        return {
          model: route.name,
          parts,
          stop,
          usage,
          response: { ...headOf(exchange), body },
          uncounted: !isCounted || undefined,
        }
      },
    },
    (output) => {
      logged.commit(id, output)
      return { output, id }
    },
  )
}

/** The most that a conversation which the provider stores can add, if it began in this run. */
function storedTokens({ longestConversation }: RequestLog, step: StepHandle): number {
  const message =
    'A request continues a conversation that the provider has stored, whose tokens cannot be reserved before they are spent.'
  if (longestConversation === 0) step.warnOnce('input_unknown', message)
  return longestConversation
}

/** The cap for a request that sets none. A provider rejects one that is above its model's own limits. */
function defaultCap({ id }: ExternalRequest, roomInContext: number, step: StepHandle): number {
  const ofModel = OLD_OPENAI_MODEL.test(id) ? OLD_OUTPUT_LIMIT : Infinity
  // The estimate is high, so there may be room where it shows none.
  return Math.min(Meter.defaultOutputTokens(step), ofModel, Math.max(roomInContext, OLD_OUTPUT_LIMIT / 4))
}

async function admit(
  { request, route: router }: Call,
  step: StepHandle,
  inputTokensFor: (model: string) => number,
): Promise<{ route: Connected; meter: Meter }> {
  const { models, settings } = step.run
  const { prompt, searches, maxOutputTokens, minOutputTokens } = request
  // The provider runs a search before we see it, so offering one is as good as calling it.
  const toSearch = searches && objectionTo(WEB_SEARCH, settings.envelope)
  if (toSearch) throw breachFor(toSearch, step.id)
  for (const { name } of prompt.tools) {
    const objection = objectionTo(name, settings.envelope)
    if (objection)
      step.warnOnce(
        'tool_not_allowed',
        `A request offers the ${describeObjection(objection)}. A call to it would abort the run.`,
        name,
      )
  }
  for (const { code, message } of request.warnings) step.warnOnce(code, message, message)

  const routed = await router(request)
  const { name } = routed
  const { pricing, standIn } = await models.external(name)
  const priced = { model: { name, minOutputTokens }, pricing }
  assertPriced(priced, step)
  // A missing key is refused before anything is reserved.
  const route = standIn
    ? { name, model: standIn }
    : 'model' in routed
      ? routed
      : { name, upstream: await routed.connect() }
  step.annotate({ model: name })
  const inputTokens = inputTokensFor(name)
  const need = {
    inputTokens,
    outputTokens: maxOutputTokens ?? defaultCap(request, (pricing.contextTokens ?? Infinity) - inputTokens, step),
    searches: searches && { ...searches, least: 1 },
  }
  return { route, meter: await Meter.reserve(step, priced, need) }
}

async function send(
  { request, responder, exchange }: Call,
  route: Connected,
  meter: Meter,
  step: StepHandle,
  attempt: number,
): Promise<PlayedReply> {
  const { answerWith, forward } = await loadExternal()
  const signal = AbortSignal.any([step.signal, responder.signal])
  const stream = new ReplyStream(step, attempt)
  const { onDelta } = stream
  const onProvisional = (text: string): void => responder.write(exchange, text)
  const { limits } = meter
  try {
    if (responder.signal.aborted) meter.reservation.settle(NO_SPEND)
    signal.throwIfAborted()
    return await ('model' in route
      ? answerWith(route.model, request, { ...limits, step: step.id, attempt, signal, onDelta }, exchange)
      : forward(request, route.upstream, {
          limits,
          signal,
          poolUntil: step.run.signal,
          exchange,
          onProvisional,
          onDelta,
        }))
  } catch (error) {
    meter.settleFailure(error, REJECTED)
    if (responder.signal.aborted && !step.signal.aborted) {
      throw new StepbookError(ABANDONED, `the caller gave up on the request of ${step.id} before its reply had ended.`)
    }
    if (!(error instanceof ModelError) || exchange.status < 400) throw error
    throw Object.assign(error, { response: { ...headOf(exchange), body: exchange.held } })
  } finally {
    stream.close()
  }
}

/** The error if the envelope is why the reply was truncated. The caller asked for more, and would take it for an answer. */
function cutOffBy(
  { stop, usage }: PlayedReply,
  { maxOutputTokens }: ExternalRequest,
  meter: Meter,
  step: StepHandle,
): Error | undefined {
  const { allowance, limitingCap } = meter
  const hasHitOurs = allowance < (maxOutputTokens ?? Infinity) && (usage?.outputTokens ?? allowance) >= allowance / 2
  if (stop !== 'length' || !hasHitOurs) return undefined
  const message = `The reply at ${step.id} was cut off at ${allowance} output tokens, the cap for a request that sets none. Set one in the request.`
  if (limitingCap) limitingCap.message += `, whose reply was cut off at ${allowance} tokens`
  else step.warn('output_capped', message)
  return limitingCap
}

function fitEnvelope(calls: string[], { id, run, inherited }: StepHandle): boolean {
  if (calls.some((name) => objectionTo(name, run.settings.envelope))) return false
  return calls.length === 0 || !inherited.budget.errorIfOverCommitted({ tool_calls: calls.length }, id)
}

function headOf({ status, headers }: Head): Head {
  return {
    status,
    headers: Object.fromEntries(Object.entries(headers).filter(([name]) => RECORDED_HEADERS.test(name))),
  }
}
