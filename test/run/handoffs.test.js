import t from 'tap'
import { agent, ask, step } from 'stepbook'
import { repo } from 'stepbook/tools'
import { maskText, secretsOf } from '#lib/formats/secrets.js'
import { LockedJournal } from '#lib/run/store/locked-journal.js'
import { harness, ROOMY, scratch } from '../support/run.js'

t.test('after a machine is lost, a retry in one branch says nothing of the once steps of another', async (t) => {
  const h = harness(t)
  const done = []
  const once = (name) => step(name, () => void done.push(name), { once: true })
  const flow = async () => {
    await ask('go', 'Go?')
    await Promise.all(['a', 'b'].map((name) => once(`${name}1`).then(() => once(`${name}2`))))
    await once('last')
  }
  await h.run(flow)
  const [{ flow: name, workspace, dir, model, envelope_file }] = await h.records('run')
  const home = { type: 'handoff', target: null, transfer: '1', flow: name, workspace, dir, model, envelope_file }
  await LockedJournal.hold(h.folder, (journal) => journal.append({ ...home, override: 'lost' }))

  const waitingAfter = async (decisions) => (await h.resume(flow, decisions)).waiting?.map(({ id }) => id).sort()
  t.same(await waitingAfter({ answers: { go: true } }), ['a1', 'b1'])
  t.same(await waitingAfter({ retry: ['a1'], answers: { b1: null } }), ['a2', 'b2'])
  t.equal(await waitingAfter({ retry: ['a2', 'b2'] }), undefined)
  t.same(done.sort(), ['a1', 'a2', 'b2', 'last'])
})

t.test('what the envelope hides in a workspace stays hidden when the run continues in another', async (t) => {
  const files = { 'labels.txt': 'LABELS', 'open.txt': 'OPEN' }
  const reading = (path) => ({ name: 'repo.read', input: { path } })
  const turns = [{ calls: Object.keys(files).map(reading) }, { text: 'Done.' }]
  const h = harness(t, { files, turns })
  const flow = () => ask('go', 'Go?').then(() => agent('look', { prompt: 'Look', tools: [repo.read] }))
  const envelope = { ...ROOMY, allowed_tools: ['repo.read'], sandbox: { hide: [`${h.workspace}/labels.txt`] } }
  await h.run(flow, { envelope })
  t.match(await h.resume(flow, { answers: { go: true }, workspace: scratch(t, files) }), { status: 'completed' })
  const journal = JSON.stringify(await h.records('step'))
  t.same([journal.includes('OPEN'), journal.includes('LABELS')], [true, false])
})

t.test('the login in a URL is masked, whatever its variable is called', async (t) => {
  const env = { DATABASE_URL: 'postgres://app:hunter2@db/main', SITE: 'https://example.org:8080/a@b' }
  const said = maskText(Object.values(env).join(' '), secretsOf(env))
  t.equal(said, `postgres://[masked DATABASE_URL]@db/main ${env.SITE}`)
  const RUNS = 'postgres://db/main?user=app&password=hunter2&ssl=1'
  t.equal(maskText(RUNS, secretsOf({ RUNS })), 'postgres://db/main?user=app&[masked RUNS]&ssl=1')
})
