import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { deskCopy, openChat, startDesk } from '../support/desk.js'
import { modelServer } from '../support/model-server.js'
import { until } from '../support/run.js'

const REFUND = { calls: [{ name: 'shop_refund', input: { order: 'A17', dollars: 12 } }] }

/** A model that repeats what it was last told, so that a message which is lost or doubled shows in the chat. */
function reply({ messages }) {
  const { role, text } = messages.at(-1)
  return role === 'user' && text === 'Refund me.' ? REFUND : { text: `Re: ${text}` }
}

t.test('the support desk is killed, gets a new prompt, and goes on with no message lost or doubled', async (t) => {
  let desk
  let isKilling = false
  const server = await modelServer(t, {
    protocol: 'chat',
    reply: (request) => (isKilling ? (desk.child.kill('SIGKILL'), { hang: true }) : reply(request)),
  })
  const folder = deskCopy(t)
  const start = (env) => startDesk(t, folder, server, env)
  desk = await start()
  const say = (customer, id, text) => desk.post('/messages', { customer, id, text })

  const live = await openChat(t, desk, 'ann')
  await Promise.all([say('ann', '1', 'Hello.'), say('bob', '1', 'Hi.')])
  await until(() => live.of('support').length === 1)
  t.equal(live.of('delta').join(''), 'Re: Hello.', 'the reply was streamed')
  await say('ann', '2', 'Refund me.')
  const [approval] = await until(async () => (await desk.get('/approvals')).length > 0 && desk.get('/approvals'))
  t.match(approval, { run: 'customer-ann', tool: 'shop.refund', input: { dollars: 12 } })
  await say('ann', '3', 'Are you there?')
  await desk.post('/webhooks/shipment', { customer: 'ann', id: 'e1', order: 'B2', status: 'on its way' })
  t.match(await desk.post('/messages', { customer: '../x', id: '1', text: '' }), { error: String })

  await until(() => server.requests.length === 3)
  isKilling = true
  await say('bob', '2', 'Still there?').catch(() => undefined)
  await desk.done
  isKilling = false
  const flow = path.join(folder, 'flow.ts')
  fs.writeFileSync(flow, fs.readFileSync(flow, 'utf8').replace('Be brief and kind.', 'Be formal.'))
  const before = server.requests.length
  desk = await start({ FOLLOW_UP_SECONDS: '1' })

  // Senders that got no reply send again.
  await Promise.all([say('bob', '2', 'Still there?'), say('ann', '3', 'Are you there?'), say('cy', '1', 'Hey.')])
  await desk.post('/approvals', { run: approval.run, step: approval.step, approved: true })
  const [ann, bob, cy] = await Promise.all(['ann', 'bob', 'cy'].map((name) => openChat(t, desk, name)))
  await until(() => ann.of('support').length >= 4 && bob.of('support').length >= 2 && cy.of('support').length >= 2)
  t.strictSame(ann.of('customer'), ['Hello.', 'Refund me.', 'Are you there?'])
  t.strictSame(ann.of('support'), [
    'Re: Hello.',
    'Re: Refunded.',
    'Re: Are you there?',
    'Re: Tell them that order B2 is on its way.',
  ])
  t.strictSame(bob.of('support'), ['Re: Hi.', 'Re: Still there?'])
  t.match(cy.of('support'), ['Re: Hey.', /gone quiet/])
  t.equal(fs.readFileSync(path.join(folder, '.scratch/customer-ann/refunds.ndjson'), 'utf8').split('\n').length, 2)
  t.ok(server.requests.slice(before).every(({ body }) => JSON.stringify(body).includes('Be formal.')))
  t.strictSame(server.rejections, [])
  desk.child.kill('SIGTERM')
  t.match(await desk.done, { code: 0, stderr: '' })
})

t.test("one customer's daily budget stops their chat, and nobody else's", async (t) => {
  const server = await modelServer(t, { protocol: 'chat', reply })
  const desk = await startDesk(t, deskCopy(t), server, { DAILY_USD: '0.02' })
  const [ann, bob] = await Promise.all(['ann', 'bob'].map((name) => openChat(t, desk, name)))
  for (let id = 0; id < 40; id++) await desk.post('/messages', { customer: 'ann', id: String(id), text: 'Again.' })
  await until(() => ann.of('paused').length > 0)
  t.match(ann.of('paused')[0], /^shared budget "customer-ann"/)
  await desk.post('/messages', { customer: 'bob', id: '1', text: 'Hi.' })
  t.strictSame(await until(() => bob.of('support')[0]), 'Re: Hi.')
})
