import { setTimeout as wait } from 'node:timers/promises'
import { agent, onStop, pollUntil, readJournal, step } from 'stepbook'
import { repo } from 'stepbook/tools'
import t from 'tap'
import { backoffSeconds } from '#lib/run/engine/retries.js'
import { harness, untilAborted } from '../support/run.js'

t.jobs = 8
const quickly = (count) => ({ retries: { count, delaySeconds: 0.001 } })

t.test('each failed attempt is journaled, whatever was thrown, under one key', async (t) => {
  const h = harness(t)
  const keys = new Set()
  const thrown = [new TypeError('one'), 'two']
  const body = (_, { attempt, key }) => (keys.add(key), attempt < 3 ? Promise.reject(thrown[attempt - 1]) : attempt)
  t.equal((await h.run(() => step('a', body, quickly(5)))).output, 3)
  t.match(await h.records('attempt'), [
    { attempt: 1, error: { name: 'TypeError' } },
    { attempt: 2, error: { message: 'two' } },
  ])
  t.equal(keys.size, 1)
})

t.test('attempts are counted across a crash, and a reopened step gets its retries anew', async (t) => {
  const h = harness(t)
  const tries = []
  const flow = () =>
    step('a', (_, { attempt }) => Promise.reject(new Error(`try ${tries.push(attempt) && attempt}`)), quickly(2))
  await h.run(flow)
  await h.crashAfter(({ type }) => type === 'attempt')
  t.equal((await h.resume(flow)).reason, 'try 3')
  t.equal((await h.resume(flow)).reason, 'try 6')
  t.same(tries, [1, 2, 3, 3, 4, 5, 6])
})

t.test('the backoff doubles up to its ceiling, with jitter that is the same for the same step', async (t) => {
  const delays = (key) => [1, 2, 3, 20].map((retry) => backoffSeconds(3, key, retry, 0))
  t.ok(delays('k').every((seconds, i) => seconds <= [0.5, 1, 2, 60][i] && seconds >= [0.25, 0.5, 1, 30][i]))
  t.same(delays('k'), delays('k'))
  t.notSame(delays('k'), delays('other'))
  t.same(
    [backoffSeconds(3, 'k', 1, 7), backoffSeconds(3, 'k', 1, 9999)],
    [7, 600],
    "a server's wish is met, within reason",
  )
})

t.test('a retry keeps the children that succeeded and reopens those that failed, also across a crash', async (t) => {
  const h = harness(t)
  const ran = []
  const flow = () =>
    step(
      'outer',
      async (_, { attempt }) => [
        await step('good', () => ran.push('good')),
        await step('per-try', attempt, (n) => n),
        await step('flaky', () => (ran.push('flaky'), attempt < 2 ? Promise.reject(new Error('no')) : 'yes')),
      ],
      quickly(1),
    )
  t.same((await h.run(flow)).output, [1, 2, 'yes'])
  await h.crashAfter(({ id }) => id === 'outer/per-try#2')
  t.same((await h.resume(flow)).output, [1, 2, 'yes'])
  t.same(ran, ['good', 'flaky', 'flaky', 'flaky'])
  t.same(await h.warnings(), [])
})

t.test(
  'a retry waits for the children of the failed attempt, and does not repeat a once child that failed',
  async (t) => {
    const ran = []
    const body = () =>
      Promise.all([
        step('slow', () => (ran.push('slow'), wait(50))),
        step('send', () => (ran.push('send'), Promise.reject(new Error('no'))), { once: true }),
      ])
    t.equal((await harness(t).run(() => step('outer', body, quickly(2)))).status, 'failed')
    t.same(ran, ['slow', 'send'])
  },
)

t.test('a timeout signals the step and its children, and fails a body that ignores it', async (t) => {
  const h = harness(t)
  const signals = []
  const deaf = (_, { signal }) => (signals.push(signal), new Promise(() => {}))
  const flow = () => step('outer', (...args) => (deaf(...args), step('inner', deaf)), { timeoutSeconds: 0.05 })
  t.match(await h.run(flow), {
    status: 'failed',
    error: { code: 'timeout', message: /step outer timed out after 0.05 s/ },
  })
  t.same(
    signals.map(({ reason }) => reason.code),
    ['timeout', 'timeout'],
  )
})

t.test('a step that was cut off runs again with the same key, which no other step or run has', async (t) => {
  const keys = []
  const flow = async () => {
    for (let i = 0; i < 2; i++) await step('a', (_, { key }) => keys.push(key))
  }
  const h = harness(t)
  await h.run(flow)
  await h.crashAfter(({ id }) => id === 'a')
  await h.resume(flow)
  await harness(t).run(flow)
  t.equal(keys[2], keys[1])
  t.equal(new Set(keys).size, 4)
})

/** A run whose once step took effect, and was cut off before its result was written. */
async function cutOff(t, once) {
  const h = harness(t)
  const sent = []
  const flow = () => step('send', 'mail', async () => sent.push((await h.records()).at(-1).type), { once })
  await h.run(flow)
  await h.crashAfter(({ type }) => type === 'start')
  return { h, flow, sent }
}

t.test('a once step is on disk before it runs, and after a crash waits for a retry or an answer', async (t) => {
  const { h, flow, sent } = await cutOff(t, true)
  t.match(await h.resume(flow), { status: 'waiting', waiting: [{ id: 'send', kind: 'decision' }] })
  t.same(sent, ['start'])
  t.equal((await h.resume(flow, { retry: ['send'] })).output, 2)

  await h.crashAfter(({ type }) => type === 'start')
  t.equal((await h.resume(flow)).status, 'waiting', 'leave to retry is good for one try')
  t.equal((await h.resume(flow, { answers: { send: 'by hand' } })).output, 'by hand')
  t.equal(sent.length, 2)
})

for (const [what, recover, expected, runs] of [
  ['finds its effect gives the result', (input) => `found ${input}`, { output: 'found mail' }, 1],
  ['finds nothing lets it run', () => undefined, { output: 2 }, 2],
  ['throws leaves it waiting', () => Promise.reject(new Error('down')), { waiting: [{ message: /down/ }] }, 1],
]) {
  t.test(`a recover that ${what}`, async (t) => {
    const { h, flow, sent } = await cutOff(t, { recover })
    t.match(await h.resume(flow), expected)
    t.equal(sent.length, runs)
  })
}

t.test('a once step that throws after it took effect has its result from recover', async (t) => {
  const sent = []
  const lossy = () => (sent.push('mail'), Promise.reject(new Error('reply lost')))
  t.equal((await harness(t).run(() => step('send', lossy, { once: { recover: () => sent[0] } }))).output, 'mail')
})

t.test('a once step keeps its own error if recover finds nothing or fails, and a retry looks again', async (t) => {
  for (const [atFirst, atRetry, output] of [
    [() => undefined, () => 'landed late', 'landed late'],
    [() => Promise.reject(new Error('down')), () => Promise.reject(new Error('down')), 'sent again'],
  ]) {
    const h = harness(t)
    const flow = (body, recover) => () => step('send', body, { once: { recover } })
    const failing = flow(() => Promise.reject(new Error('reply lost')), atFirst)
    t.match(await h.run(failing), { status: 'failed', reason: 'reply lost' })
    t.equal(
      (
        await h.resume(
          flow(() => 'sent again', atRetry),
          { retry: ['send'] },
        )
      ).output,
      output,
    )
  }
})

for (const [what, body] of [
  ['timed out', untilAborted],
  ['returned an unstorable value', () => new URL('file:///')],
]) {
  t.test(`a once step that ${what} is in doubt, not failed`, async (t) => {
    const flow = (once) => () => step('send', body, { once, timeoutSeconds: 0.02 }).catch(() => 'caught')
    t.match(await harness(t).run(flow(true)), { status: 'waiting', waiting: [{ id: 'send' }] })
    t.equal((await harness(t).run(flow({ recover: () => 'found' }))).output, 'found')
  })
}

for (const [options, message] of [
  [{ once: true, retries: 1 }, /once step takes no retries/],
  [{ retry: 3 }, /unknown key "retry". Did you mean "retries"/],
  [{ timeoutSeconds: '5' }, /"timeoutSeconds" is "5"/],
  [{ limits: { max_round: 1 } }, /Did you mean "max_rounds"/],
]) {
  t.test(`the options ${JSON.stringify(options)} are refused`, async (t) => {
    t.match(await harness(t).run(async () => step('a', () => t.fail('ran'), options)), {
      status: 'failed',
      reason: message,
    })
  })
}

t.test('an interruption is seen by onStop handlers alone, innermost first, at every stop', async (t) => {
  const h = harness(t)
  const seen = []
  const attempt = (start) => {
    const stop = new AbortController()
    const flow = async () => {
      onStop('outer', () => step('inside', () => seen.push('outer')))
      await step('finished', () => onStop('stale', () => seen.push('stale')))
      try {
        await step('work', (...args) => {
          onStop('inner', () => seen.push('inner'))
          stop.abort('asked to')
          return untilAborted(...args)
        })
      } finally {
        seen.push('finally')
      }
    }
    return start(flow, { signal: stop.signal })
  }
  t.match(await attempt(h.run), { status: 'interrupted', reason: 'asked to' })
  await attempt(h.resume)
  t.same(seen, ['inner', 'outer', 'inner', 'outer'])
  t.notOk(await h.step('work'), 'the step that was cut off is unfinished')
})

t.test('an onStop handler that hangs or calls a model holds up neither the others nor the end', async (t) => {
  const h = harness(t, { envelope: { max_steps: 0 }, turns: [{ text: 'hi' }] })
  const result = await h.run(() => {
    onStop('tidy', () => 'tidied')
    onStop('talks', () => agent('a', { prompt: 'hi' }))
    onStop('hangs', () => new Promise(() => {}))
    return step('one-too-many', () => t.fail('ran'))
  })
  t.match(result, { status: 'aborted', reason: /^step cap/, spend: { rounds: 0 } })
  const outcomes = (await h.records('step'))
    .filter(({ kind }) => kind === 'stop')
    .map(({ name, error }) => [name, error?.code])
  t.same(Object.fromEntries(outcomes), { hangs: 'timeout', talks: 'not_in_clean_up', tidy: undefined })
})

t.test('onStop handlers do not run when a flow completes or fails', async (t) => {
  for (const end of [() => 1, () => Promise.reject(new Error('no'))]) {
    const h = harness(t)
    await h.run(() => (onStop('tidy', () => 1), end()))
    t.same(await h.records('step'), [])
  }
})

t.test('a listener that throws or rejects costs the run nothing but a warning', async (t) => {
  const fail = () => {
    throw new Error('my bug')
  }
  for (const onRecord of [fail, async () => fail()]) {
    const h = harness(t)
    t.equal((await h.run(() => step('a', () => 1), { onRecord })).output, 1)
    t.same(await h.warnings(), ['listener_failed'])
  }
})

t.test('a misspelt option of onStop is refused, and does not leave its handler with the default time', async (t) => {
  const { error } = await harness(t).run(() => onStop('cancel', () => {}, { timeoutSecs: 30 }))
  t.match(error, { code: 'bad_option', message: /Did you mean "timeoutSeconds"/ })
})

t.test('the steps of a recover run anew at each look-up', async (t) => {
  const h = harness(t)
  const sent = []
  const recover = () => step('look', () => sent[0])
  const flow = (lands) => () =>
    step('send', (...args) => (lands ? sent.push('again') : untilAborted(...args)), {
      once: { recover },
      timeoutSeconds: 0.5,
    })
  t.equal((await h.run(flow(false))).status, 'waiting')
  sent.push('landed late')
  t.equal((await h.resume(flow(true))).output, 'landed late')
  t.same([sent.length, await h.warnings()], [1, []])
})

t.test('a once step that the flow did not wait for is a warning', async (t) => {
  const h = harness(t)
  await h.run(() => Promise.race([step('send', untilAborted, { once: true }), wait(20)]))
  t.same(await h.warnings(), ['once_cut_off'])
})

t.test('a step finds the records of its own children by its id and its run folder', async (t) => {
  const body = async (_, { id, runFolder }) => {
    await step('child', () => 7)
    return (await readJournal(runFolder)).findLast((record) => record.id === `${id}/child`).output
  }
  t.equal((await harness(t).run(() => step('outer', () => step('inner', body)))).output, 7)
})

t.test("a step's sandbox binds an agent inside it that has none of its own", async (t) => {
  const h = harness(t, {
    files: { 'labels.txt': 'cat' },
    envelope: { allowed_tools: ['repo.read'] },
    turns: [{ calls: [{ name: 'repo.read', input: { path: 'labels.txt' } }] }, { text: 'Done.' }],
  })
  const peek = () => agent('peek', { prompt: 'Read it.', tools: [repo.read] })
  await h.run(() => step('guarded', peek, { sandbox: { hide: ['labels.txt'] } }))
  t.match(JSON.stringify(await h.step('guarded/peek/repo.read')), /labels.txt is hidden from you/)
})

t.test("a step's own warning is journaled with its id, and is not repeated by a replay", async (t) => {
  const h = harness(t)
  const flow = () => step('load', (_, { warn }) => warn('stale_cache', 'It is a week old.'))
  await h.run(flow)
  await h.crashAfter()
  await h.resume(flow)
  t.match(await h.records('warn'), { length: 1, 0: { code: 'stale_cache', message: 'It is a week old.', id: 'load' } })

  const wrong = await harness(t).run(() => step('load', (_, { warn }) => warn('It has no code.')))
  t.match(wrong, { status: 'failed', reason: /step load: warn takes a code and a message/ })
})

t.test('a call with its name left out says that the name comes first', async (t) => {
  const verbs = [
    'step',
    'agent',
    'exec',
    'ask',
    'sleep',
    'receive',
    'onStop',
    'mapSteps',
    'retryUntil',
    'pollUntil',
    'repeatUntil',
  ]
  const stepbook = await import('stepbook')
  for (const verb of verbs) {
    t.throws(() => stepbook[verb]({ prompt: 'Go' }), { code: 'bad_option', message: `${verb} takes a name first` })
  }
})

t.test('a verb that needs options says so when it has none', async (t) => {
  const { error } = await harness(t).run(() => pollUntil('job'))
  t.match(error, { code: 'bad_option', message: 'pollUntil job has no options' })
})
