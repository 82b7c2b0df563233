// What happens to one request of another SDK or program, from its arrival to its response.
import { messageOf, StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import { assertMayCallModel, breachFor, callsIn, objectionTo } from '../metering/index.js'
import { loadExternal, ModelError, type Exchange, type ExternalRequest } from '../providers/index.js'
import { runStep, type RunView, type StepHandle } from '../run/index.js'
import { never } from '../timers.js'
import { RecordedRequests } from './recorded-requests.js'
import { requestStep, type ExternalOutput, type Router } from './request-step.js'
import { fail, type Head, type Responder } from './responder.js'

/** A request as it arrives. */
interface Incoming {
  method: string
  pathname: string
  body: string
  responder: Responder
  /** Whether it comes from a program, whose replay ends at the first request that differs. */
  isFromProgram?: boolean
}

/** A caller is one attempt of a step, or the flow. */
const recordedByCaller = new WeakMap<StepHandle, RecordedRequests>()

/** Answers a request through a model step inside `caller`. After a breach, no more of its reply is passed on. */
export async function relay(caller: StepHandle, incoming: Incoming, route: Router): Promise<void> {
  const { readRequest, unpackBody } = await loadExternal()
  const { responder } = incoming
  let request: ExternalRequest
  try {
    assertMayCallModel(caller)
    request = readRequest(incoming.method, incoming.pathname, incoming.body)
  } catch (error) {
    // The caller may swallow the response.
    caller.warnOnce('request_refused', messageOf(error), messageOf(error))
    return fail(responder, error)
  }

  const recorded = recordedByCaller.get(caller) ?? new RecordedRequests(caller, incoming.isFromProgram ?? false)
  recordedByCaller.set(caller, recorded)
  const exchange: Exchange = { status: 0, headers: {}, held: '', body: '' }
  const release = (): void => void releaseAtEnd(caller.run, responder)
  caller.signal.addEventListener('abort', release)
  try {
    const { output, id } = await requestStep({ caller, request, route, recorded, responder, exchange })
    await admitCalls(caller, output, id, recorded)
    const wasSent = exchange.status !== 0
    if (wasSent) responder.end(exchange, exchange.held)
    else responder.end(output.response, unpackBody(output.response.body, output.parts, request))
  } catch (error) {
    reportFailure(error, exchange, responder)
  } finally {
    caller.signal.removeEventListener('abort', release)
  }
}

/**
 * A stopped step never returns, but the SDK's timeouts would keep the process alive for minutes. Before the journal is
 * closed, code that caught the error could still have its result recorded.
 */
async function releaseAtEnd({ id, closed }: RunView, responder: Responder): Promise<void> {
  await closed
  fail(responder, new StepbookError('run_ended', `run ${id} has ended, so this request gets no reply.`))
}

/**
 * The caller runs a reply's tool calls as soon as it has them, on a replay too, so they meet today's envelope first. The
 * reply is already recorded, and is not paid for again when the run continues under another envelope.
 */
async function admitCalls(
  caller: StepHandle,
  output: ExternalOutput,
  reply: string,
  recorded: RecordedRequests,
): Promise<void> {
  const names = callsIn(output.parts).map(({ name }) => name)
  const objection = names.map((name) => objectionTo(name, caller.run.settings.envelope)).find(Boolean)
  if (objection) {
    caller.run.refuse(breachFor(objection, reply))
    return never()
  }
  if (!output.uncounted) return
  await runStep({
    name: 'calls',
    kind: 'step',
    input: { reply, calls: names },
    recordOf: () => recorded.callsOf(reply),
    admit: ({ id, inherited, signal }) => inherited.budget.reserveWhenFree({ tool_calls: names.length }, id, signal),
    body: () => null,
  })
}

function reportFailure(error: unknown, exchange: Exchange, responder: Responder): void {
  const { response } = isObject(error) ? (error as { response?: Head & { body: string } }) : {}
  if (response && exchange.status === 0) {
    // A replay has no reason to wait before the SDK's next attempt.
    return responder.end({ ...response, headers: { ...response.headers, 'retry-after-ms': '1' } }, response.body)
  }
  const isProvidersOwn = exchange.status >= 400 || (exchange.held !== '' && error instanceof ModelError)
  if (isProvidersOwn) responder.end(exchange, exchange.held)
  else fail(responder, error)
}
