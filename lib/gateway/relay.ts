// What happens to one request of another SDK or program, from its arrival to its response.
import { messageOf, StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import { breachFor, callsIn, objectionTo } from '../metering/index.js'
import { loadExternal, ModelError, type Exchange, type ExternalRequest } from '../providers/index.js'
import { runStep, type StepHandle } from '../run/index.js'
import { never } from '../timers.js'
import { errorResponse, PendingResponse, type Head } from './pending-response.js'
import { RecordedRequests } from './recorded-requests.js'
import { requestStep, textsKnownTo, type ExternalOutput, type Router } from './request-step.js'

/** A request as it arrives. */
interface Incoming {
  method: string
  pathname: string
  body: string
  signal: AbortSignal
  /** Whether it comes from a program, whose replay ends at the first request that differs. */
  isFromProgram?: boolean
}

/** A caller is one attempt of a step, or the flow. */
const recordedByCaller = new WeakMap<StepHandle, RecordedRequests>()

/** Answers a request through a model step inside `caller`. After a breach, no more of its reply is passed on. */
export async function relay(caller: StepHandle, incoming: Incoming, route: Router): Promise<Response> {
  const { readRequest, unpackBody } = await loadExternal()
  let request: ExternalRequest
  try {
    if (caller.inherited.inCleanUp)
      throw new StepbookError('not_in_clean_up', 'an onStop handler may not call a model.')
    request = readRequest(incoming.method, incoming.pathname, incoming.body)
  } catch (error) {
    // The caller may swallow the response.
    caller.warnOnce('request_refused', messageOf(error), messageOf(error))
    return errorResponse(error)
  }

  const recorded = recordedByCaller.get(caller) ?? new RecordedRequests(caller, incoming.isFromProgram ?? false)
  recordedByCaller.set(caller, recorded)
  const pending = new PendingResponse(incoming.signal)
  const exchange: Exchange = { status: 0, headers: {}, held: '', body: '' }

  async function answer(): Promise<void> {
    const { output, id } = await requestStep({ caller, request, route, recorded, pending, exchange })
    await admitCalls(caller, output, id, recorded)
    if (exchange.status !== 0) return pending.end(exchange, exchange.held)
    pending.end(output.response, unpackBody(output.response.body, textsKnownTo(output, request)))
  }
  // A stopped step never returns, but the SDK's timeout would keep the process alive for minutes. Any sooner than this,
  // code that caught the error could still have its result recorded.
  const release = (): void => void caller.run.closed.then(() => pending.release(caller.run.id))
  caller.signal.addEventListener('abort', release)
  void answer()
    .catch((error: unknown) => reportFailure(error, exchange, pending))
    .finally(() => caller.signal.removeEventListener('abort', release))
  return pending.response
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

function reportFailure(error: unknown, exchange: Exchange, pending: PendingResponse): void {
  const { response } = isObject(error) ? (error as { response?: Head & { body: string } }) : {}
  // A replay has no reason to wait before the SDK's next attempt.
  if (response && exchange.status === 0)
    pending.end({ ...response, headers: { ...response.headers, 'retry-after-ms': '1' } }, response.body)
  else if (exchange.status >= 400 || (exchange.held !== '' && error instanceof ModelError))
    pending.end(exchange, exchange.held)
  else pending.fail(error)
}
