import fs from 'node:fs'
import path from 'node:path'
import { enqueueFlow, listRuns, readJournal, sendMessage } from 'stepbook'
import t from 'tap'
import { listBudgets } from '#lib/inspect/index.js'
import { cleanEnv, NODE, watch } from '../support/cli.js'
import { deskCopy, openChat, startDesk } from '../support/desk.js'
import { modelServer } from '../support/model-server.js'
import { order } from '../support/order-flow.js'
import { link, needsPostgres, postgres } from '../support/postgres.js'
import { ROOMY, scratch, until } from '../support/run.js'

const RUNS = 300
const PROGRAM = path.join(import.meta.dirname, '../support/order-flow.js')
/** Dollars a million tokens. */
const PRICE = 10

/** A model server, a database, and workers that each have a folder of their own. */
async function service(t, max_usd) {
  const database = await postgres(t)
  const where = { store: `${database.newDatabase()}&takeover_seconds=3`, dir: path.join(scratch(t), '.stepbook') }
  const reply = ({ messages }) => ({
    delayMs: 100,
    ...(messages.at(-1).role === 'user' ? { calls: [{ name: 'shop_ship', input: {} }] } : { text: 'Done.' }),
  })
  const server = await modelServer(t, { protocol: 'chat', reply })
  const effects = path.join(scratch(t, { effects: '' }), 'effects')
  const envelope = {
    ...ROOMY,
    allowed_tools: ['shop.ship'],
    prices: { [server.model]: { input: PRICE, output: PRICE } },
    shared_budget: { name: 'orders', max_usd },
  }
  const started = []
  return {
    database,
    where,
    started,
    effects: () => fs.readFileSync(effects, 'utf8').trimEnd().split('\n'),
    billed: () => ((server.tally.inputTokens + server.tally.outputTokens) * PRICE) / 1e6,
    count: (statuses) => listRuns({ ...where, status: statuses }).then(({ length }) => length),
    enqueue: (id) => enqueueFlow(order, { ...where, id, envelope, model: { name: server.model, baseUrl: server.url } }),
    send: (id, number) => sendMessage(id, 'message', `${id}.${number}`, { ...where, key: String(number) }),
    startWorker({ store = where.store, concurrency = 10 } = {}) {
      const [command, ...args] = [...NODE, PROGRAM, String(concurrency)]
      const worker = watch(command, args, { cwd: scratch(t), env: cleanEnv({ STORE: store, EFFECTS: effects }) })
      t.teardown(() => worker.child.kill('SIGKILL'))
      started.push(worker)
      return worker
    },
  }
}

t.test(
  '300 runs complete through kills, a pause, a cut link and a restart of the database',
  needsPostgres(),
  async (t) => {
    const s = await service(t, 1)
    const ids = Array.from({ length: RUNS }, (_, index) => `order-${index}`)
    for (const id of ids) await s.enqueue(id).then(() => s.send(id, 1))
    const through = await link(t, s.where.store)
    const workers = [s.startWorker(), s.startWorker(), s.startWorker({ store: through.url })]
    const sending = (async () => {
      for (const [index, id] of ids.entries()) await until(() => s.effects().length >= index).then(() => s.send(id, 2))
    })()

    const shipped = () => s.effects().filter((line) => line.startsWith('shipped'))
    const untilShipped = (count) => until(() => shipped().length >= count)
    // A run that ended just before its owner was cut off still names that owner, and nobody needs to take it over.
    const heldBy = ({ child }) =>
      Number(
        s.database.query(
          `select count(*) from stepbook.runs where owner is not null and holder->>'pid' = '${child.pid}'
            and (lease_until is not null or due_at is not null)`,
          s.where.store,
        ),
      )
    async function kill(index) {
      await until(() => heldBy(workers[index]) > 0)
      workers[index].child.kill('SIGKILL')
      workers[index] = s.startWorker()
    }

    await untilShipped(20)
    await kill(0)
    await untilShipped(50)
    await until(() => heldBy(workers[1]) > 0)
    workers[1].child.kill('SIGSTOP')
    through.cut()
    await kill(0)
    await until(() => heldBy(workers[1]) + heldBy(workers[2]) === 0)
    workers[1].child.kill('SIGCONT')
    through.mend()
    await untilShipped(Math.min(shipped().length + 20, RUNS))
    t.ok(shipped().length < RUNS, 'there is work left for the restart to interrupt')
    s.database.restart()
    await untilShipped(Math.min(shipped().length + 20, RUNS))
    if (shipped().length < RUNS - 40) await kill(1)

    await sending
    await until(async () => (await s.count(['completed', 'failed', 'aborted'])) === RUNS)
    const journals = await Promise.all(ids.map((id) => readJournal(id, s.where)))
    t.strictSame(
      journals.map((records) => records.findLast(({ type }) => type === 'end').output),
      ids.map((id) => [`${id}.1`, 'Done.', `${id}.2`]),
      'every run has completed, with each of its messages',
    )
    const finished = journals.flatMap((records, index) =>
      records.flatMap(({ type, id }) => (type === 'step' ? `${index} ${id}` : [])),
    )
    t.equal(new Set(finished).size, finished.length, 'no finished step ran again')
    t.strictSame([shipped().length, new Set(shipped()).size], [RUNS, RUNS], 'each once effect happened once')
    t.ok(
      journals.filter((records) => records.some(({ code }) => code === 'crashed')).length >= 4,
      'runs were taken over',
    )
    const printed = s.started.map(({ output }) => output.stderr).join('')
    t.match(printed, /lock_lost/, 'owners that were replaced were stopped')
    t.strictSame(
      // graphile-worker prints a trace, past its logger, if it is stopped while it cannot reach the database.
      printed
        .replace(/^Trace: .*\n( +at .*\n)+(( +.*\n)+\}\n)?/gm, '')
        .split('\n')
        .filter((line) => line && !/^(lock_lost|store_unreachable) /.test(line)),
      [],
    )

    const [budget] = await listBudgets(s.where)
    t.ok(
      s.billed() > 0 && s.billed() <= budget.spent_usd + budget.reserved_usd + 1e-9 && s.billed() <= 1,
      `$${s.billed()} was billed`,
    )
  },
)

t.test(
  'workers that compete for too small a budget stay inside it, though one is killed',
  needsPostgres(),
  async (t) => {
    const s = await service(t, 0.03)
    for (let index = 0; index < 60; index++) {
      await s.enqueue(`order-${index}`)
      for (const number of [1, 2]) await s.send(`order-${index}`, number)
    }
    // Each call that the kill cuts off keeps a fifth of the budget reserved, so three could leave almost nothing to bill.
    const [first] = [s.startWorker({ concurrency: 2 }), s.startWorker(), s.startWorker()]
    await until(() => s.effects().length > 5)
    first.child.kill('SIGKILL')
    await until(async () => (await s.count(['completed', 'failed', 'aborted'])) === 60)
    t.ok(s.billed() > 0.01 && s.billed() <= 0.03, `$${s.billed()} was billed`)
    t.strictSame([(await s.count('aborted')) > 0, await s.count('failed')], [true, 0])
  },
)

t.test('the support desk runs as two replicas, and one goes on for the other', needsPostgres(), async (t) => {
  const env = { STORE: `${(await postgres(t)).newDatabase()}&takeover_seconds=3` }
  const server = await modelServer(t, {
    protocol: 'chat',
    reply: ({ messages }) => ({ text: `Re: ${messages.at(-1).text}` }),
  })
  const desks = await Promise.all([1, 2].map(() => startDesk(t, deskCopy(t), server, env)))
  const chat = await openChat(t, desks[1], 'ann')
  const texts = ['One.', 'Two.', 'Three.', 'Four.', 'Five.', 'Six.']
  for (const [id, text] of texts.entries()) {
    if (id === 4) desks[0].child.kill('SIGKILL')
    await desks[id < 4 ? id % 2 : 1].post('/messages', { customer: 'ann', id: String(id), text })
  }
  await until(() => chat.of('support').length >= texts.length)
  t.strictSame([chat.of('customer'), chat.of('support')], [texts, texts.map((text) => `Re: ${text}`)])
})
