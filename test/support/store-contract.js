// What every RunStore must do. A store's own test file calls `storeContract` with a way to make an empty one.
import { randomUUID } from 'node:crypto'
import { encode } from '#lib/run/values/encode.js'
import { ROOMY, until } from './run.js'

const SPEND = { rounds: 0, tool_calls: 0, input_tokens: 0, output_tokens: 0, usd: 0 }

const header = (id) => ({ type: 'run', v: 1, id, flow: 'flow', workspace: '/', envelope: ROOMY })
const result = (id, output = null) => ({ type: 'step', id, name: id, kind: 'step', input: null, output, spend: SPEND })
const idsOf = (records) => records.map(({ id }) => id)

/**
 * `newStore(t)` returns `{ store, takeLock }`. `takeLock(id)` frees a run's lock behind its owner's back, as the store
 * does when it takes the owner for dead.
 */
export function storeContract(t, newStore) {
  /** Locks a run, and opens its journal. */
  async function write(t, locking) {
    const locked = await locking
    t.teardown(() => locked.release())
    const commits = []
    const journal = locked.openJournal({ onCommit: (records) => commits.push(idsOf(records)), onWarning: t.fail })
    const commit = (...entries) => {
      for (const entry of entries) journal.append(entry)
      return journal.committed()
    }
    const close = () => journal.close().finally(() => locked.release())
    return { locked, commits, commit, close }
  }

  async function save(store, id, ...entries) {
    const locked = await store.create(id)
    await locked.appendAll([header(id), ...entries])
    await locked.release()
  }

  t.test('records are numbered and dated, and a reader sees them once they are committed', async (t) => {
    const { store } = await newStore(t)
    const { commit, commits, close } = await write(t, store.create('a'))
    await commit(header('a'))
    await commit(result('one', { text: 'é\n😀' }), result('two'))

    const records = await store.read('a')
    t.match(records, [{ seq: 1, type: 'run' }, { seq: 2, output: { text: 'é\n😀' } }, { seq: 3 }])
    t.ok(records.every(({ at }) => new Date(at).toISOString() === at))
    t.strictSame(commits, [['a'], ['one', 'two']], 'records that are ready together share a commit')
    await close()
  })

  t.test('the next owner gets every record, and continues the numbering', async (t) => {
    const { store } = await newStore(t)
    await save(store, 'a', result('one'))
    const seen = []
    const { commit, close } = await write(
      t,
      store.open('a', (record) => seen.push(record)),
    )
    t.strictSame(idsOf(seen), ['a', 'one'])
    await commit(result('two'))
    await close()
    t.match((await store.read('a')).at(-1), { seq: 3, id: 'two' })
  })

  t.test('a run has one owner at a time', async (t) => {
    const { store } = await newStore(t)
    await save(store, 'a')
    const outcomes = await Promise.allSettled([1, 2, 3].map(() => store.open('a', () => undefined)))
    const [owner, ...others] = outcomes.flatMap(({ value }) => value ?? [])
    t.strictSame(others, [])
    t.strictSame(
      outcomes.flatMap(({ reason }) => reason?.code ?? []),
      ['locked', 'locked'],
    )
    await owner.release()
    await (await store.open('a', () => undefined)).release()
  })

  t.test('an owner that has been replaced can commit nothing more', async (t) => {
    const { store, takeLock } = await newStore(t)
    const old = await write(t, store.create('a'))
    await old.commit(header('a'))
    await takeLock('a')
    const next = await write(
      t,
      store.open('a', () => undefined),
    )
    await t.rejects(old.commit(result('stale')), { code: 'lock_lost' })
    await t.rejects(old.commit(result('staler')), { code: 'lock_lost' })
    t.throws(() => old.locked.assertHeld(), { code: 'lock_lost' })
    await t.rejects(old.close())
    await next.commit(result('fresh'))
    await next.close()
    t.strictSame(idsOf(await store.read('a')), ['a', 'fresh'])
  })

  t.test('an id is taken from the first commit on', async (t) => {
    const { store } = await newStore(t)
    await (await store.create('a')).release()
    t.strictSame(await store.list(), [])
    await store.assertFree('a')

    await save(store, 'a')
    await t.rejects(store.assertFree('a'), { code: 'run_exists' })
    await t.rejects(store.create('a'), { code: 'run_exists' })
    await t.rejects(store.assertFree('../a'), { code: 'bad_id' })
    await store.remove('a')
    await store.assertFree('a')
  })

  t.test('appendAll adds records with their own times, or none at all', async (t) => {
    const { store } = await newStore(t)
    await save(store, 'a')
    const locked = await store.open('a', () => undefined)
    await t.rejects(locked.appendAll([result('lost'), result('unwritable', 1n)]))
    await locked.appendAll([{ ...result('one'), at: '2020-01-01T00:00:00.000Z' }])
    await locked.appendAll([result('two')])
    await locked.release()
    t.match(await store.read('a'), [{ id: 'a' }, { seq: 2, id: 'one', at: /^2020/ }, { seq: 3, id: 'two' }])
  })

  t.test('a large value can be read by the next owner, and copied to another run', async (t) => {
    const { store } = await newStore(t)
    const large = 'x'.repeat(300_000)
    const first = await write(t, store.create('a'))
    const json = first.locked.values.save(encode(large, 'output'))
    await first.commit(header('a'), result('one', json))
    await first.close()

    const [next, copy] = [await store.open('a', () => undefined), await store.create('b')]
    t.ok(next.values.recorded(json) === large)
    t.throws(() => copy.values.recorded(json), { code: 'damaged_journal' })
    copy.values.copyFrom(next.values)
    t.ok(copy.values.recorded(json) === large)
    await Promise.all([next.release(), copy.release()])
  })

  t.test('runs are listed newest first, and found by id or by a prefix of just one', async (t) => {
    const { store } = await newStore(t)
    for (const [id, year] of Object.entries({ 'order-12': 2021, 'order-13': 2023, other: 2022 })) {
      const locked = await store.create(id)
      await locked.appendAll([{ ...header(id), at: `${year}-01-01T00:00:00.000Z` }])
      await locked.release()
    }
    t.strictSame(await store.list(), ['order-13', 'other', 'order-12'])
    t.equal(await store.find('ot'), 'other')
    for (const lookUp of [['order-1'], ['none'], ['ot', { exact: true }]]) {
      await t.rejects(store.find(...lookUp), { code: 'no_such_run' })
    }
  })

  t.test('an inbox keeps its items in order, once each, until the owner removes them', async (t) => {
    const { store } = await newStore(t)
    await save(store, 'a')
    const { locked } = await write(
      t,
      store.open('a', () => undefined),
    )
    const item = (id) => ({ type: 'message', id, at: '2020-01-01T00:00:00.000Z', name: 'm', value: `é\0${id}` })
    let heard = []
    const watch = locked.inbox.watch(async () => (heard = await locked.inbox.list()))
    t.teardown(() => watch.close())
    watch.hurry()
    for (const id of ['z', 'a', 'z', 'm']) await store.inboxOf('a').add(item(id))
    await until(() => heard.length === 3)
    t.strictSame(heard, ['z', 'a', 'm'].map(item))
    await locked.inbox.remove('a')
    t.strictSame([idsOf(await store.inboxOf('a').list()), await store.inboxOf('a').count()], [['z', 'm'], 2])
    t.strictSame([await store.ownerOf('a'), await store.ownerOf('none')], [locked.token, undefined])
  })

  t.test('each record of a shared budget is made from the one before, however many are added at once', async (t) => {
    const { store } = await newStore(t)
    const next = (last) => ({
      type: 'spend',
      id: randomUUID(),
      total_spent_usd: (last?.total_spent_usd ?? 0) + 1,
      total_reserved_usd: 0,
    })
    await Promise.all([1, 2, 3, 4, 5].map(() => store.budget('a/b', 'all').append(next)))
    await store.budget('a/b', '2020-01').append(next)
    t.equal(await store.budget('a/b', 'all').append(() => undefined), undefined)
    t.strictSame(
      (await store.budget('a/b', 'all').read()).map(({ seq, total_spent_usd }) => seq * total_spent_usd),
      [1, 4, 9, 16, 25],
    )
    t.match(await store.budgetsIn(['all']), { length: 1, 0: { seq: 5 } })
  })

  t.test('the status follows from the records and the lock', async (t) => {
    const { store } = await newStore(t)
    await save(store, 'a')
    t.equal(await store.statusOf('a'), 'crashed')
    const locked = await store.open('a', () => undefined)
    t.equal(await store.statusOf('a'), 'running')
    await locked.appendAll([{ type: 'end', status: 'waiting', spend: { ...SPEND, seconds: 1 } }])
    await locked.release()
    t.equal(await store.statusOf('a'), 'waiting')
  })
}
