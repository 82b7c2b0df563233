import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { mirrorAccess } from '#lib/remote/mirror/location.js'
import { openMirror } from '#lib/remote/mirror/open.js'
import { cutAt, experimentsIn, jsonLines, TRAIN, TOOLS, trying } from '../research/support.js'
import { needs } from '../support/programs.js'
import { flowOf } from '../support/project.js'
import { GATE, laptop, startBox, stepIds } from '../support/remote.js'
import { ROOMY, scratch, until } from '../support/run.js'
import { relayTo, startS3 } from '../support/s3.js'
import { cuttableProxy } from '../support/sshd.js'

const CLIMB = `
import { hillClimb, metrics, splitData } from 'stepbook/research'
export default async function () {
  const data = await splitData('split', { file: 'data.jsonl', label: 'y', validation: 0.4, test: 0.4 })
  const contract = { scripts: { train: ['node', 'train.js'] }, timeoutSeconds: 600 }
  return hillClimb('tune', { goal: 'Predict y.', contract, score: { data, metric: metrics.accuracy }, experiments: 3, minGain: 0, repairs: 0 })
}`

await t.test('losing the host', needs('git', 'ssh-keygen', 'weed'), async (t) => {
  const warming = startS3(t)
  const other = await startBox(t)

  await t.test(
    'with no mirror, a run continues from its last fetch, and waits before its first once step',
    async (t) => {
      const [box, at] = [await startBox(t), scratch(t)]
      const body = `
      const mark = (name) => () => { for (const file of ['trail', input.at + '/effects']) fs.appendFileSync(file, name + ' ') }
      await step('a', mark('a'))
      await step('pause', () => gate(input.at + '/open'))
      await step('b', mark('b'))
      await step('pay', mark('pay'), { once: true })
      await step('hang', () => gate(input.at + '/end'))
      await step('mail', mark('mail'), { once: true })
      return fs.readFileSync('trail', 'utf8')`
      const p = laptop(t, { 'flow.ts': flowOf(body, GATE) }, { box: box.target, other: other.target })
      await p.handOff('r', ['--set', `at=${at}`])
      await p.untilThere('r', ({ id }) => id === 'pause')
      t.match(await p.cli(['remote', 'resume', 'r', '--target', 'other']), { code: 2, stderr: /still running on box/ })
      fs.writeFileSync(path.join(at, 'open'), '')
      await p.untilThere('r', ({ id }) => id === 'hang')
      await box.wipe()
      fs.writeFileSync(path.join(at, 'end'), '')

      t.match(await p.cli(['remote', 'resume', 'r', '--target', 'other']), { code: 2, stderr: /--override REASON/ })
      const forEnvelope = ['--target', 'other', '--envelope', 'envelope.json', '--override', 'more budget']
      t.match(await p.cli(['remote', 'resume', 'r', ...forEnvelope]), { code: 2, stderr: /remote fetch r --override/ })
      const { stderr } = await p.must(['remote', 'resume', 'r', '--target', 'other', '--override', 'it burned'])
      t.match(stderr, /from its last copy here.*Steps and spend since then may happen again/)
      t.match(await p.ended('r'), { status: 'waiting', waiting: [{ id: 'pay', message: /machine that was lost/ }] })
      t.match(
        (await p.records('r')).filter(({ override }) => override),
        [{ target: null, override: 'it burned' }],
      )

      await p.must(['remote', 'resume', 'r', '--answer', 'pay=null'])
      await p.untilThere('r', ({ type, step }) => type === 'end' && step === 'mail')
      await p.must(['remote', 'resume', 'r', '--retry', 'mail'])
      t.equal((await p.untilThere('r', ({ status }) => status === 'completed')).output, 'a b mail ')
      t.equal(fs.readFileSync(path.join(at, 'effects'), 'utf8'), 'a b pay b mail ')
    },
  )

  const s3 = await warming

  /** Waits until the mirror has all that the host's journal has now. */
  async function untilMirrored(p, id) {
    const { size } = fs.statSync(path.join((await p.away(id)).folder, 'journal.ndjson'))
    const store = await openMirror((await p.records(id))[0], mirrorAccess(s3.url, s3.env))
    await until(async () =>
      (await store.read()).files.some((file) => file.name === 'journal.ndjson' && file.size >= size),
    )
  }

  await t.test('a hill-climb whose host is wiped finishes on a second one', async (t) => {
    const box = await startBox(t)
    // The second experiment trains for as long as the first box is there.
    const endless = `${cutAt(80)}while (process.cwd().startsWith(${JSON.stringify(box.root)})) await new Promise((go) => setTimeout(go, 100))\n`
    const files = {
      'flow.ts': CLIMB,
      'package.json': { type: 'module' },
      '.gitignore': 'data.jsonl\n',
      'data.jsonl': jsonLines(200, (x) => ({ x, y: Number(x >= 100) })),
      'train.js': TRAIN,
      'predict.js': cutAt(10),
      'script.json': [trying('Fifty', cutAt(50)), trying('Eighty', endless), trying('Twenty', cutAt(20))].flat(),
      'envelope.json': {
        ...ROOMY,
        allowed_tools: TOOLS,
        sandbox: { mode: 'preferred' },
        artifacts: ['data.jsonl'],
        model: 'scripted:script.json',
      },
    }
    const p = laptop(t, files, { box: box.target, other: other.target }, s3.env)
    await p.handOff('climb', ['--mirror', s3.url])
    await p.untilThere('climb', ({ kind, id }) => kind === 'exec' && id.startsWith('tune/climb/experiment#2/'))
    await untilMirrored(p, 'climb')
    await box.wipe()

    const { stderr } = await p.must(['remote', 'resume', 'climb', '--target', 'other', '--override', 'wiped'])
    t.match(stderr, /continues from its mirror/)
    t.match(await p.ended('climb'), { status: 'completed', spend: { rounds: 9 } })
    await p.must(['remote', 'fetch', 'climb'])

    const records = await p.records('climb')
    t.same(stepIds(records), [...new Set(stepIds(records))])
    const steps = records.filter(({ type }) => type === 'step')
    t.match(experimentsIn(steps), [{ status: 'kept' }, { status: 'kept' }, { status: 'reverted' }])
    t.match(p.git('log', '--format=%s', 'stepbook/climb/tune'), /^.*Eighty\n.*Fifty\n/)
    t.match(p.read('.stepbook/runs/climb/tune.html'), 'Twenty')
    t.equal(p.git('status', '--porcelain'), '')
  })

  await t.test('failed uploads are counted and retried, and an owner stops once its lease is taken', async (t) => {
    const [box, at] = [await startBox(t), scratch(t)]
    const proxy = await cuttableProxy(t, box.target.port)
    let isDown = false
    const relay = await relayTo(t, s3, (_, forward) => (isDown ? { status: 403, headers: {}, body: '' } : forward()))
    const body = `
      await step('pause', () => gate(input.at + '/open'))
      await step('train', () => fs.writeFileSync('model.ckpt', Buffer.alloc(20e6, 'weights')))
      const isFirst = process.cwd().startsWith(${JSON.stringify(box.root)})
      for (let i = 0; isFirst; i++) await stepbook.sleep('tick', 0.5)
      return step('weigh', () => [fs.statSync('model.ckpt').size, 'AWS_SECRET_ACCESS_KEY' in process.env])`
    const files = {
      'flow.ts': flowOf(body, GATE),
      '.gitignore': '*.ckpt',
      'envelope.json': { ...ROOMY, artifacts: ['*.ckpt'] },
    }
    const p = laptop(t, files, { box: { ...box.target, port: proxy.port }, other: other.target }, relay.env)
    await p.handOff('lease', ['--set', `at=${at}`, '--mirror', s3.url])
    const first = await p.away('lease')

    isDown = true
    fs.writeFileSync(path.join(at, 'open'), '')
    const warning = await p.untilThere('lease', ({ code }) => code === 'mirror_failed')
    t.match(warning.message, /\(1 so far\). It will be tried again: .*403/)
    isDown = false
    await p.untilThere('lease', ({ id }) => id === 'tick')
    await untilMirrored(p, 'lease')

    proxy.cut()
    await p.must(['remote', 'resume', 'lease', '--target', 'other', '--override', 'no answer'])
    t.same((await p.ended('lease')).output, [20e6, false])
    const journal = path.join(first.folder, 'journal.ndjson')
    await until(() => fs.readFileSync(journal, 'utf8').includes('"type":"end"'))
    t.match(fs.readFileSync(journal, 'utf8'), /"status":"interrupted".*another machine has taken the run/)
  })
})
