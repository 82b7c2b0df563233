import t from 'tap'
import { callIds, toolNames, wireName } from '#lib/providers/names.js'

const LEGAL = /^[a-zA-Z0-9_-]{1,64}$/

t.test('any name has a legal spelling', async (t) => {
  t.equal(wireName('repo.search'), 'repo_search')
  t.equal(wireName('get-weather_2'), 'get-weather_2')
  for (const name of ['', '搜索', '🙂', 'a b/c', 'x'.repeat(300)]) t.match(wireName(name), LEGAL)
})

t.test('names that collide map back to themselves, in whatever order they were declared', async (t) => {
  const declared = ['a.b', 'a_b', 'a/b', `${'x'.repeat(70)}1`, `${'x'.repeat(70)}2`]
  const [names, reversed] = [toolNames(declared), toolNames(declared.toReversed())]
  t.equal(names.toWire('a_b'), 'a_b')
  for (const name of declared) {
    t.match(names.toWire(name), LEGAL)
    t.equal(names.fromWire(names.toWire(name)), name)
    t.equal(reversed.toWire(name), names.toWire(name))
  }
})

t.test('a call id is kept if it can be, and else replaced in the same way every time', async (t) => {
  const claimAll = () =>
    ['new', 'old', '', '', 'new'].map((id) => ({ id, name: 'f' })).map(callIds('portable', ['old']))
  t.equal(claimAll()[0], 'new')
  t.equal(new Set(['old', ...claimAll()]).size, 6)
  t.strictSame(claimAll(), claimAll())
})
