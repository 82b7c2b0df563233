import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as wait } from 'node:timers/promises'
import { ask, mapSteps, receive, sendMessage, sleep, step, z } from 'stepbook'
import { assertReplays } from 'stepbook/testkit'
import t from 'tap'
import { DAY, gate, mailHarness } from '../support/messages.js'

t.jobs = 4

const takes = (count) => async () => {
  const got = []
  while (got.length < count) got.push(await receive('m'))
  return got
}

t.test('a live run gets each message once and in order, also those that came before it asked', async (t) => {
  const h = mailHarness(t)
  const { opened, open } = gate()
  const running = h.live(async () => {
    await step('busy', () => opened)
    return [await takes(4)(), await receive('other')]
  })
  await h.untilStarted('busy')
  await h.send('other', { at: new Date(0) })
  for (const value of [1, 2, 3]) await h.send('m', value)
  open()
  await h.untilStarted('m#4')
  await h.send('m', 4)
  t.strictSame((await running).output, [[1, 2, 3, 4], { at: new Date(0) }])
  t.strictSame(await h.warnings(), [])
  t.strictSame(fs.readdirSync(path.join(h.folder, 'inbox')), [])
})

t.test('a replay needs nothing but the journal', async (t) => {
  const h = mailHarness(t)
  t.match(await h.run(takes(2)), { status: 'waiting', waiting: [{ id: 'm', kind: 'message', name: 'm' }] })
  for (const value of ['a', 'b']) await h.send('m', value)
  t.strictSame((await h.resume(takes(2))).output, ['a', 'b'])
  fs.rmSync(path.join(h.folder, 'inbox'), { recursive: true })
  t.equal(await assertReplays(takes(2), h.folder), 2)
})

t.test('an owner that dies after it has journaled a message does not leave it to be read again', async (t) => {
  const h = mailHarness(t)
  await h.run(takes(2))
  await h.send('m', 'a')
  const inbox = path.join(h.folder, 'inbox')
  fs.cpSync(inbox, `${inbox}-copy`, { recursive: true })
  await h.resume(takes(2))
  fs.cpSync(`${inbox}-copy`, inbox, { recursive: true })
  t.match(await h.resume(takes(2)), { status: 'waiting', waiting: [{ id: 'm#2' }] })
  t.strictSame(fs.readdirSync(inbox), [])
})

t.test('a repeated key is dropped: unread, once read, and after the run has ended', async (t) => {
  const h = mailHarness(t)
  await h.run(takes(2))
  await Promise.all([h.send('m', 'a', { key: 'k' }), h.send('m', 'again', { key: 'k' })])
  await h.resume(takes(2))
  await h.send('m', 'and again', { key: 'k' })
  await h.send('m', 'b', { key: 'other' })
  t.strictSame((await h.resume(takes(2))).output, ['a', 'b'])
  await t.resolves(h.send('m', 'b', { key: 'other' }))
  await t.rejects(h.send('m', 'c', { key: 'new' }), { code: 'run_ended' })
  t.strictSame(await h.warnings(), [])
})

t.test('a message that does not fit is journaled and skipped, once', async (t) => {
  const h = mailHarness(t)
  const flow = () => receive('m', { schema: z.number().refine(async (number) => number > 0) })
  await h.run(flow)
  for (const value of ['one', -1]) await h.send('m', value)
  t.match(await h.resume(flow), { status: 'waiting' })
  await h.send('m', 2)
  t.equal((await h.resume(flow)).output, 2)
  t.strictSame(
    (await h.records('warn')).map(({ code, value }) => [code, value]),
    [
      ['bad_message', 'one'],
      ['bad_message', -1],
    ],
  )
})

t.test('messages that are left unread give one warning, and stay in the inbox', async (t) => {
  const h = mailHarness(t)
  await h.run(takes(1))
  for (const name of ['m', 'm', 'typo']) await h.send(name, 1)
  await h.resume(takes(1))
  t.match(await h.records('warn'), [{ code: 'unread_messages', message: /2 messages.*m.*typo/ }])
  t.strictSame(await h.warnings(), ['unread_messages'])
  t.equal(fs.readdirSync(path.join(h.folder, 'inbox')).length, 2)
})

t.test('a message that is sent as the run ends is received, refused or warned of', async (t) => {
  for (let turns = 0; turns < 12; turns++) {
    const h = mailHarness(t)
    let sending
    const send = async () => {
      for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate)
      return h.send('m', 1).then(
        () => 'sent',
        ({ code }) => code,
      )
    }
    await h.live(() => step('last', () => void (sending = send())))
    const outcome = await sending
    t.ok(outcome === 'run_ended' || (await h.warnings()).includes('unread_messages'), `${outcome} after ${turns} turns`)
  }
})

t.test('a sender is refused, with the reason', async (t) => {
  const h = mailHarness(t)
  await h.run(takes(1))
  await t.rejects(sendMessage('tes', 'm', 1, { dir: h.dir }), { code: 'no_such_run' })
  await t.rejects(h.send('m', 'x'.repeat(300_000)), { code: 'too_large' })
  await t.rejects(h.send('m', new URL('http://127.0.0.1')), { code: 'unstorable' })
  await t.rejects(h.send('m', 1, { kee: 'k' }), { code: 'bad_option', message: /key/ })
  await t.rejects(h.send(7, 1), { code: 'bad_option' })

  await h.send('m', 1)
  const inbox = path.join(h.folder, 'inbox')
  const [name] = fs.readdirSync(inbox)
  for (let copy = 1; copy < 1000; copy++) {
    fs.linkSync(path.join(inbox, name), path.join(inbox, `${String(copy).padStart(16, '0')}${name.slice(16)}`))
  }
  await t.rejects(h.send('m', 1), { code: 'inbox_full' })
})

t.test('a timeout gives the default, or fails, and leaves a later message for the next receive', async (t) => {
  const h = mailHarness(t)
  const flow = async () => [
    await receive('m', { timeoutSeconds: 0.01 }).catch(({ code }) => code),
    await receive('m', { timeoutSeconds: 1, default: null }),
    await receive('m'),
  ]
  let parked = await h.run(flow)
  while (parked.waiting[0].id === 'm') parked = await h.resume(flow)
  await wait(Date.parse(parked.wakes_at) - Date.now() + 20)
  await h.send('m', 'late')
  t.strictSame((await h.resume(flow)).output, ['timeout', null, 'late'])
})

const timer = (seconds) => sleep('timer', seconds)
const RACES = {
  'the promises themselves': (seconds) => Promise.race([receive('m'), timer(seconds)]),
  'promises that then() has made': (seconds) =>
    Promise.race([receive('m').then((value) => value), timer(seconds).then(() => undefined)]),
  'promises with a catch or a finally': (seconds) =>
    Promise.race([receive('m').catch(() => 0), timer(seconds).finally(() => 0)]),
  'steps around them': (seconds) => Promise.race([step('a', () => receive('m')), step('b', () => timer(seconds))]),
  'Promise.any': (seconds) => Promise.any([receive('m'), timer(seconds)]),
  'async functions inside a step': (seconds) =>
    step('race', () => Promise.race([(async () => await receive('m'))(), timer(seconds)])),
}

for (const [what, race] of Object.entries(RACES)) {
  t.test(`the loser of a race between ${what} takes no message, live or after a resume`, async (t) => {
    const h = mailHarness(t)
    const { opened, open } = gate()
    const flow = async () => {
      const first = await race(0.01)
      await step('busy', () => opened)
      return [first, await receive('m'), await receive('m')]
    }
    const controller = new AbortController()
    const running = h.live(flow, { signal: controller.signal })
    await h.untilStarted('busy')
    await h.send('m', 1)
    await wait(100)
    open()
    await h.untilStarted(/^steps|step$/.test(what) ? 'm#2' : 'm#3')
    controller.abort()
    await running
    await h.send('m', 2)
    t.strictSame((await h.resume(flow)).output, [undefined, 1, 2])
  })
}

t.test('where a race cannot be seen, the later receive goes first', async (t) => {
  const h = mailHarness(t)
  const flow = async () => {
    await Promise.race([(async () => await receive('m'))(), step('quick', () => 1)])
    return await receive('m')
  }
  await h.run(flow)
  await h.send('m', 1)
  t.equal((await h.resume(flow)).output, 1)
})

t.test('a loser that is awaited again gets the message', async (t) => {
  const h = mailHarness(t)
  const running = h.live(async () => {
    const next = receive('m')
    for (let ticks = 0; ; ticks++) {
      const got = await Promise.race([next, sleep('tick', 0.02)])
      if (got) return { got, hasTicked: ticks > 0 }
    }
  })
  await h.untilStarted('tick#3')
  await h.send('m', 1)
  t.strictSame((await running).output, { got: 1, hasTicked: true })
})

t.test('receives that are awaited together are no race, and get the messages in order', async (t) => {
  const h = mailHarness(t)
  const flow = () =>
    Promise.all([receive('m'), receive('m'), sleep('nap', 0), mapSteps('jobs', [1, 2], () => receive('job'))])
  await h.run(flow)
  for (const value of [1, 2]) await Promise.all([h.send('m', value), h.send('job', -value)])
  t.strictSame((await h.resume(flow)).output, [1, 2, undefined, [-1, -2]])
})

t.test('a race that is decided while no process runs is won by what came first, and replays so', async (t) => {
  const flow = async () => {
    const first = await Promise.race([
      sleep('later', 1.6).then(() => 'later'),
      receive('m'),
      sleep('soon', 1.5).then(() => 'soon'),
      ask('q', 'Well?'),
    ])
    return [first, await receive('m', { timeoutSeconds: 0.01, default: 'none' })]
  }
  async function play(early, late) {
    const h = mailHarness(t)
    const { wakes_at } = await h.run(flow)
    await early?.(h)
    await wait(Date.parse(wakes_at) - Date.now() + 200)
    await late?.(h)
    const { output } = await h.resume(flow, { park: false })
    await assertReplays(flow, h.folder)
    return output
  }
  const send = (h) => h.send('m', 'message')
  const answerThenSend = (h) => h.answer('q', 'answer').then(() => send(h))
  t.strictSame(await Promise.all([play(send), play(undefined, send), play(answerThenSend)]), [
    ['message', 'none'],
    ['soon', 'message'],
    ['answer', 'message'],
  ])
})

t.test("a long conversation's lost timers neither wake it nor fill its journal", async (t) => {
  const h = mailHarness(t)
  const flow = async () => {
    for (let turn = 1; ; turn++) await Promise.race([receive('m'), sleep('quiet', turn * DAY)])
  }
  let parked = await h.run(flow)
  for (let turn = 0; turn < 5; turn++) parked = await h.send('m', turn).then(() => h.resume(flow))
  t.strictSame(
    parked.waiting.map(({ id }) => id),
    ['m#6', 'quiet#6'],
  )
  t.equal(Math.round((Date.parse(parked.wakes_at) - Date.now()) / 1000 / DAY), 6)
  t.equal((await h.records('start')).filter(({ id }) => id === 'quiet').length, 2)
})

t.test(
  'messages that are there together go to raced steps in order, however deep or slow each receive is',
  async (t) => {
    const h = mailHarness(t)
    const slow = z.string().refine(() => wait(20, true))
    const flow = async () => {
      const got = []
      while (got.length < 6) {
        const deep = step('outer', () => step('inner', () => receive('a', { schema: slow })))
        got.push(await Promise.race([deep, receive('b'), sleep('soon', 1)]))
      }
      return got
    }
    const { wakes_at } = await h.run(flow)
    const sent = ['a1', 'b1', 'b2', 'a2', 'a3', 'b3']
    for (const value of sent) await h.send(value[0], value)
    await wait(Date.parse(wakes_at) - Date.now() + 50)
    t.strictSame((await h.resume(flow)).output, sent)
  },
)

t.test('a message that makes its schema throw is skipped too', async (t) => {
  const h = mailHarness(t)
  const flow = () => receive('m', { schema: z.string().transform((text) => JSON.parse(text)) })
  await h.run(flow)
  for (const value of ['{bad', '[1]']) await h.send('m', value)
  t.strictSame([(await h.resume(flow)).output, await h.warnings()], [[1], ['bad_message']])
})
