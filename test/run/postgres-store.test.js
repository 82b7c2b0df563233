import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as wait } from 'node:timers/promises'
import {
  answerQuestion,
  ask,
  cancelRun,
  enqueueFlow,
  exec,
  listRuns,
  readJournal,
  receive,
  resumeFlow,
  runFlow,
  sendMessage,
  sleep,
  step,
} from 'stepbook'
import t from 'tap'
import { listBudgets } from '#lib/inspect/index.js'
import { copyRun, storeFor } from '#lib/run/index.js'
import { gate, worker } from '../support/messages.js'
import { link, needsPostgres, postgres } from '../support/postgres.js'
import { ROOMY, scratch, until, untilAborted } from '../support/run.js'
import { storeContract } from '../support/store-contract.js'

t.test('on PostgreSQL', needsPostgres(), async (t) => {
  const server = await postgres(t)
  t.jobs = 3

  /** An empty database, and the options that reach it. */
  function fresh(t, parameters = '') {
    const store = server.newDatabase() + parameters
    const where = { store, dir: path.join(scratch(t), '.stepbook') }
    const start = { ...where, id: 'test', envelope: ROOMY }
    const has = async (type, id) =>
      (await readJournal('test', where).catch(() => [])).some((each) => each.type === type && each.id === id)
    return {
      where,
      start,
      sql: (text) => server.query(text, store),
      untilHas: (type, id) => until(() => has(type, id)),
    }
  }

  await t.test('the contract of a store', async (t) => {
    storeContract(t, async (t) => {
      const { where, sql } = fresh(t)
      return {
        store: await storeFor(where),
        takeLock: (id) => sql(`update stepbook.runs set lease_until = null where id = '${id}'`),
      }
    })
  })

  t.test('a journal is the same lines as in a folder, and is copied there and back with one owner', async (t) => {
    const { where, start, sql } = fresh(t)
    const large = 'é'.repeat(200_000)
    const flow = async () => [
      await step('odd', '\0\ud800😀', (text) => text + large),
      await receive('m'),
      await receive('m'),
    ]
    const [database, folder] = [await storeFor(where), await storeFor({ dir: where.dir })]
    const [inDatabase, inFolder] = [
      { ...where, id: 'test', park: true },
      { dir: where.dir, id: 'test', park: true },
    ]
    await runFlow(flow, { ...start, store: undefined, park: true })
    await sendMessage('test', 'm', 1, { dir: where.dir })

    await copyRun('test', folder, database)
    const file = path.join(where.dir, 'runs/test/journal.ndjson')
    t.ok(sql('select line from stepbook.records order by seq').startsWith(fs.readFileSync(file, 'utf8')))
    await t.rejects(resumeFlow(flow, inFolder), { code: 'remote_run', message: /copied to postgres/ })
    await t.rejects(sendMessage('test', 'm', 0, { dir: where.dir }), { code: 'remote_run' })
    await t.rejects(copyRun('test', folder, database), { code: 'remote_run' })
    t.match(await resumeFlow(flow, inDatabase), { waiting: [{ id: 'm#2' }] })

    await sendMessage('test', 'm', 2, where)
    await copyRun('test', database, folder)
    await t.rejects(resumeFlow(flow, inDatabase), { code: 'remote_run' })
    t.ok(fs.readFileSync(file, 'utf8').startsWith(sql('select line from stepbook.records order by seq')))
    const { output } = await resumeFlow(flow, inFolder)
    t.ok(output[0] === `\0\ud800😀${large}`)
    t.strictSame(output.slice(1), [1, 2])

    await copyRun('test', folder, database)
    t.equal(`${sql('select line from stepbook.records order by seq')}\n`, fs.readFileSync(file, 'utf8'))
    t.notMatch(fs.readFileSync(file, 'utf8'), new URL(where.store).password)
  })

  t.test('a copy that was cut off is finished by repeating it, and never overwrites another run', async (t) => {
    const { where, start } = fresh(t)
    const flow = () => receive('m')
    const [database, folder] = [await storeFor(where), await storeFor({ dir: where.dir })]
    await runFlow(flow, { ...start, store: undefined, park: true })
    await sendMessage('test', 'm', 1, { dir: where.dir })
    const failing = Object.assign(Object.create(database), {
      inboxOf: () => ({ add: () => Promise.reject(new Error('cut')) }),
    })
    await t.rejects(copyRun('test', folder, failing), /cut/)
    t.strictSame([(await listRuns({ dir: where.dir }))[0].status, await listRuns(where)], ['remote', []])
    await copyRun('test', folder, database)
    t.equal((await resumeFlow(flow, { ...where, id: 'test' })).output, 1)

    for (const store of [where.store, undefined]) await runFlow(flow, { ...start, id: 'twin', store, park: true })
    await t.rejects(copyRun('twin', folder, database), { code: 'run_exists' })
    t.equal(await folder.statusOf('twin'), 'waiting')
  })

  t.test('a live run takes messages and answers, and is cancelled', async (t) => {
    const { where, start, untilHas } = fresh(t)
    const got = []
    const running = runFlow(async () => {
      got.push(...(await Promise.all([receive('m'), ask('q', 'Well?')])))
      await step('work', untilAborted)
    }, start)
    await untilHas('start', 'q')
    await answerQuestion('test', 'q', 2, where)
    await sendMessage('test', 'm', 1, { ...where, key: '\0' })
    await untilHas('start', 'work')
    t.equal(await cancelRun('test', where), 'cancelled')
    t.strictSame([(await running).status, got], ['cancelled', [1, 2]])
    t.notOk(fs.existsSync(where.dir), 'it leaves no folder on this machine')
  })

  t.test(
    'each worker runs the queued and parked runs whose flows it knows, and a lost job is added again',
    async (t) => {
      const { where, start, sql } = fresh(t)
      const chat = async () => [await sleep('nap', 0.2), await receive('m')]
      const other = () => 'other'
      await enqueueFlow(chat, start)
      await t.rejects(enqueueFlow(chat, start), { code: 'run_exists' })
      await enqueueFlow(other, { ...start, id: 'other' })
      sql("delete from stepbook_queue._private_jobs where key = 'test'")

      const first = worker(t, { ...where, flows: [chat] })
      await until(() => first.ends.at(-1)?.waiting?.[0].id === 'm')
      await sendMessage('test', 'm', 1, where)
      await until(() => first.ends.at(-1).status === 'completed')
      const second = worker(t, { ...where, flows: [other] })
      t.match(await until(() => second.ends[0]), { id: 'other', output: 'other' })
      await until(() => sql('select count(*) from stepbook_queue.jobs') === '0')
      t.strictSame([first.errors, sql('select count(*) from stepbook.runs where due_at is not null')], [[], '0'])
    },
  )

  t.test('a commit or a reservation whose reply is lost is looked up, and not made twice', async (t) => {
    const { where, start } = fresh(t)
    const through = await link(t, where.store)
    const envelope = { ...ROOMY, shared_budget: { name: 'b', max_usd: 1 } }
    const flow = async () => {
      through.loseReplyTo('first')
      const first = await step('a', () => 'first')
      through.loseReplyTo('"type":"reserve"')
      return [first, await step('b', () => 'second', { reserve: { usd: 0.6 } })]
    }
    t.strictSame((await runFlow(flow, { ...start, envelope, store: through.url })).output, ['first', 'second'])
    t.equal(through.state.lost, 2)
    t.equal((await readJournal('test', where)).filter(({ type }) => type === 'step').length, 2)
    t.match(await listBudgets(where), [{ spent_usd: 0.6, reserved_usd: 0 }])
  })

  t.test('a worker goes on, and still stops, after it has lost its connection while finishing a job', async (t) => {
    const { where, start } = fresh(t)
    const through = await link(t, where.store)
    const job = () => step('a', () => 1)
    await enqueueFlow(job, { ...start, id: 'run-0' })
    through.loseReplyTo('delete from "stepbook_queue"._private_jobs')
    const w = worker(t, { ...where, store: through.url, flows: [job] })
    await until(() => through.state.lost === 1 && w.ends.length === 1)
    for (const count of [1, 2]) {
      await enqueueFlow(job, { ...start, id: `run-${count}` })
      await until(() => w.ends.length > count)
    }
    await w.stop()
    t.strictSame([w.ends.map(({ status }) => status), w.errors], [['completed', 'completed', 'completed'], []])
  })

  t.test('a link that is cut for longer than the lease only pauses a run that nobody has taken', async (t) => {
    const { where, start } = fresh(t, '&takeover_seconds=1')
    const through = await link(t, where.store)
    const seen = []
    const running = runFlow(async () => seen.push(await step('a', () => (through.cut(), 1))), {
      ...start,
      store: through.url,
    })
    await until(() => through.state.isCut)
    await wait(1500)
    t.strictSame(seen, [], 'no code sees a result that is not committed')
    through.mend()
    t.strictSame([(await running).status, seen], ['completed', [1]])
  })

  t.test('an owner that was cut off and replaced commits nothing more, and starts no further step', async (t) => {
    const { where, start } = fresh(t, '&takeover_seconds=1')
    const through = await link(t, where.store)
    const ran = []
    const flowOn = (name) => ({
      async job() {
        await step('a', () => void (name === 'old' && through.cut()))
        await step('b', () => ran.push(name))
      },
    })
    const old = runFlow(flowOn('old').job, { ...start, store: through.url })
    await until(() => through.state.isCut)
    const { ends } = worker(t, { ...where, flows: flowOn('new') })
    t.match(await until(() => ends[0]), { status: 'completed' })
    through.mend()
    await t.rejects(old, { code: 'lock_lost' })
    t.strictSame(ran, ['new'])
  })

  t.test('an owner that is cut off in a once step aborts it before another could take over', async (t) => {
    const { where, start } = fresh(t, '&takeover_seconds=3')
    const through = await link(t, where.store)
    const { opened, open } = gate()
    const body = (_input, { signal }) => {
      through.cut()
      return new Promise(() => signal.addEventListener('abort', open))
    }
    const running = runFlow(() => step('pay', body, { once: true }), { ...start, store: through.url })
    await opened
    through.mend()
    await t.rejects(running, { code: 'lock_lost' })
  })

  t.test('a worker takes the runs of a flow whose file has appeared since it first looked', async (t) => {
    const { where, start, sql } = fresh(t)
    const flow = path.join(scratch(t, { 'flow.js': 'export default () => 1' }), 'flow.js')
    await enqueueFlow(flow, start)
    fs.renameSync(flow, `${flow}.away`)
    const job = sql('select id from stepbook_queue.jobs')
    const { ends } = worker(t, where)
    await until(() => ![job, ''].includes(sql('select max(id) from stepbook_queue.jobs')))
    fs.renameSync(`${flow}.away`, flow)
    t.match(await until(() => ends[0]), { output: 1 })
  })

  t.test('a lease is renewed for as long as a step takes', async (t) => {
    const { where, start, untilHas } = fresh(t, '&takeover_seconds=3')
    const { opened, open } = gate()
    const flow = () => step('slow', () => opened)
    const running = runFlow(flow, start)
    await untilHas('start', 'slow')
    await wait(3500)
    t.match(await listRuns(where), [{ status: 'running' }])
    await t.rejects(resumeFlow(flow, { ...where, id: 'test' }), { code: 'locked' })
    open()
    t.match(await running, { status: 'completed' })
  })

  t.test('a run that has changed files warns when it resumes elsewhere, and only then', async (t) => {
    const { where, start } = fresh(t)
    const codesAfter = async (id, flow, dir) => {
      await resumeFlow(flow, { ...where, id, dir, park: true })
      return (await readJournal(id, where)).flatMap(({ code }) => code ?? [])
    }
    const [writes, thinks] = [() => exec('touch', ['true']).then(() => receive('m')), () => receive('m')]
    await runFlow(writes, { ...start, id: 'writes', park: true })
    await runFlow(thinks, { ...start, id: 'thinks', park: true })
    t.strictSame(await codesAfter('writes', writes, where.dir), [])
    const elsewhere = scratch(t)
    const locked = await (await storeFor({ ...where, dir: elsewhere })).open('writes', () => undefined)
    await locked.appendAll([{ type: 'warn', code: 'crashed', message: '' }]).finally(() => locked.release())
    t.strictSame(await codesAfter('writes', writes, elsewhere), ['crashed', 'files_left_behind'])
    t.strictSame(await codesAfter('thinks', thinks, scratch(t)), [])
  })

  t.test('a bad URL, a wrong password and a newer schema are refused, and no error has the password', async (t) => {
    const { where, sql } = fresh(t)
    await listRuns(where)
    sql('update stepbook.version set version = 99')
    const withPassword = (changes) => Object.assign(new URL(where.store), { password: 'hunter2', ...changes }).href
    const refusals = [
      ['mysql://me:hunter2@127.0.0.1/runs', 'bad_store'],
      ['postgres://me:hunter2/x@127.0.0.1/runs', 'bad_store'],
      [withPassword({ search: '?takeover_seconds=soon' }), 'bad_store'],
      [withPassword(), 'store_refused'],
      [`${where.store}&application_name=later`, 'newer_format'],
    ]
    for (const [store, code] of refusals) {
      const error = await listRuns({ ...where, store }).catch((error) => error)
      t.match(error, { code })
      t.notMatch(error.message, new RegExp(`hunter2|${new URL(where.store).password}`))
    }
  })

  t.test('results are committed durably on a server that would not do so by itself', async (t) => {
    const { where, sql } = fresh(t)
    sql(`alter database ${new URL(where.store).pathname.slice(1)} set synchronous_commit = off`)
    const { database } = await storeFor({ store: `${where.store}&options=-c%20work_mem%3D5MB` })
    const [settings] = await database.query(
      "select current_setting('synchronous_commit') as commit, current_setting('work_mem') as own",
    )
    t.strictSame(settings, { commit: 'on', own: '5MB' })
  })
})
