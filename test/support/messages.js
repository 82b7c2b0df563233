import { answerQuestion, cancelRun, listRuns, sendMessage, startWorker } from 'stepbook'
import { harness, until } from './run.js'

export const DAY = 86_400

/** A harness whose run can be sent to. Its `run` and `resume` park, and `live` holds the process. */
export function mailHarness(t, options) {
  const h = harness(t, options)
  const { dir } = h
  const overview = async (id = 'test') => (await listRuns({ dir })).find((run) => run.id === id)
  return {
    ...h,
    live: h.run,
    run: (flow, more) => h.run(flow, { park: true, ...more }),
    resume: (flow, more) => h.resume(flow, { park: true, ...more }),
    send: (name, value, more) => sendMessage('test', name, value, { dir, ...more }),
    answer: (step, value) => answerQuestion('test', step, value, { dir }),
    cancel: () => cancelRun('test', { dir }),
    overview,
    untilStatus: (status, id) => until(async () => (await overview(id))?.status === status),
    untilStarted: (id) => until(async () => (await h.records('start').catch(() => [])).some((each) => each.id === id)),
    worker: (more) => worker(t, { dir, ...more }),
  }
}

/** A worker in this process, until the test ends or calls `stop`. It keeps each result and each error. */
export function worker(t, options) {
  const controller = new AbortController()
  const [ends, errors] = [[], []]
  const done = startWorker({
    signal: controller.signal,
    onEnd: (result) => ends.push(result),
    onError: (error, id) => errors.push({ id, code: error.code, message: error.message }),
    ...options,
  })
  const stop = () => (controller.abort(), done)
  t.teardown(stop)
  return { ends, errors, stop }
}

/** A promise with its `resolve`, for a step that must wait for the test. */
export function gate() {
  let open
  const opened = new Promise((resolve) => (open = resolve))
  return { opened, open }
}
