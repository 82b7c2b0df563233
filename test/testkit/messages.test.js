import { receive, sleep, step } from 'stepbook'
import { assertResumable, testFlow } from 'stepbook/testkit'
import t from 'tap'
import { DAY } from '../support/messages.js'

async function chat() {
  const log = []
  while (log.at(-1) !== 'bye') {
    const event = await Promise.race([receive('message'), sleep('quiet', 3 * DAY).then(() => 'follow-up')])
    log.push(await step('note', event, String))
  }
  return log
}

const messages = [
  { name: 'message', value: 'hello' },
  { name: 'message', value: 'soon', afterSeconds: DAY },
  { name: 'message', value: 'bye', afterSeconds: 5 * DAY },
]

t.test('a test sends messages at their times, and skips the days between them', async (t) => {
  t.strictSame((await testFlow(chat, { messages, skipWaits: true })).output, ['hello', 'soon', 'follow-up', 'bye'])
})

t.test('a run that can only wait for a message that the test lacks ends waiting', async (t) => {
  const flow = async () => [
    await receive('a'),
    await receive('b', { timeoutSeconds: DAY, default: null }),
    await receive('c'),
  ]
  const result = await testFlow(flow, { messages: [{ name: 'a', value: 1, afterSeconds: 60 }], skipWaits: true })
  t.match(result, { status: 'waiting', waiting: [{ id: 'c', kind: 'message' }] })
})

t.test('assertResumable sends each message once, whichever record the crash follows', async (t) => {
  const flow = async () => [await receive('message'), await receive('message'), await receive('message')]
  t.ok((await assertResumable(flow, { messages, skipWaits: true })) >= 6)
  t.ok((await assertResumable(chat, { messages, skipWaits: true })) >= 12)
})
