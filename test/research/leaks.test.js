import t from 'tap'
import { seededRandom, shuffled } from '#lib/research/random.js'
import { splitRows, times } from './splitting.js'

const IN_TIME = { time: 'at' }

function sourceOf(seed) {
  const random = seededRandom(seed)
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random())
  return { random, normal, coin: () => Number(random() < 0.5) }
}

/** A row for each label. `leak` makes the feature, from the label, its index and all the labels. */
const around = (labels, leak) => labels.map((y, at) => ({ at, y, leak: leak(y, at, labels) }))
const lagged = (labels, by) => around(labels, (_y, at) => labels[at - by] ?? null)

const { random, normal, coin } = sourceOf(0)
const pets = times(200, () => (coin() ? 'cat' : 'dog'))
const amounts = times(200, () => Number(normal().toFixed(4)))
const trend = amounts.map((noise, at) => 10 + at + noise)
const patients = times(600, (x) => ({ leak: `patient ${x % 60}`, y: pets[x % 60] }))
/** Thirty shops, each closed on some days, with the last sales of the same shop. */
function shops() {
  const [source, last] = [sourceOf(1), new Map()]
  return times(3000, (x) => ({ at: Math.floor(x / 30), shop: x % 30, y: Math.round(20 + 5 * source.normal()) }))
    .filter(() => source.random() > 0.05)
    .map((row) => {
      const leak = last.get(row.shop) ?? null
      last.set(row.shop, row.y)
      return { ...row, leak }
    })
}
const withoutTime = (rows) => rows.map(({ y, leak }) => ({ y, leak }))

for (const [name, code, rows, options] of [
  ['an id sorted by class', 'label_in_feature', withoutTime(around(pets.toSorted(), (_y, at) => at))],
  ['a numbered name sorted by class', 'label_in_feature', withoutTime(around(pets.toSorted(), (_y, at) => `img${at}`))],
  [
    'an id sorted by amount',
    'label_in_feature',
    withoutTime(
      around(
        amounts.toSorted((a, b) => a - b),
        (_y, at) => at,
      ),
    ),
  ],
  ['a class in a path', 'label_in_text', around(pets, (y) => `${random()}/cats_and_dogs/${y}s/1.png`)],
  [
    'a digit in a name',
    'label_in_text',
    around(
      times(200, (x) => (x * x) % 7),
      (y, at) => `${at}_${y}.png`,
    ),
  ],
  ['a recoded class', 'label_in_feature', around(pets, (y, at) => Number((y === 'cat') !== (at === 9)))],
  ['a value that only one class has', 'label_in_feature', around(pets, (y) => (y === 'cat' ? normal() : null))],
  [
    'a rare class',
    'label_in_feature',
    around(
      times(5000, (x) => Number(x % 250 === 7)),
      (y) => 1 - y,
    ),
  ],
  ['a patient in several sets', 'label_in_feature', patients],
  ['a function of an amount', 'label_in_feature', around(amounts, (y) => Math.exp(-y) + normal() / 1000)],
  ['a function of a trend', 'label_in_feature', around(trend, Math.log), IN_TIME],
  [
    'a copy of a running total',
    'label_in_feature',
    around(
      times(99, (x) => x * x),
      (y) => y,
    ),
    IN_TIME,
  ],
  ['a lag in a shuffled split', 'label_in_other_row', lagged(amounts, 1)],
  ['a lag in a shuffled file', 'label_in_other_row', shuffled(lagged(amounts, 1), random)],
  ['a lag of a class', 'label_in_other_row', lagged(pets, 7), IN_TIME],
  ['a lag of a trend', 'label_in_other_row', lagged(trend, 1), IN_TIME],
  ['a scaled lag', 'label_in_other_row', around(amounts, (_y, at) => 3 * (amounts[at - 1] ?? 0)), IN_TIME],
  ['a lag within each of many series', 'label_in_other_row', shops(), IN_TIME],
  ['a lead', 'label_in_other_row', lagged(amounts, -40), IN_TIME],
]) {
  t.test(`${name} is doubted`, async (t) => {
    const { output, warnings, records } = await splitRows(t, rows, options)
    t.same(
      output.doubts?.map((doubt) => [doubt.code, doubt.message.split('. ')[0].match(/"\w+"/g)]),
      [[code, ['"leak"']]],
    )
    t.match(warnings, output.doubts)
    t.notMatch(JSON.stringify(records), /\b(cat|dog)\b/)
    t.equal((await splitRows(t, rows, { ...options, drop: ['leak'] })).output.doubts, undefined)
  })
}

t.test('rows that their time sorts by label are doubted', async (t) => {
  const rows = pets.toSorted().map((y, at) => ({ at, y }))
  t.match((await splitRows(t, rows, IN_TIME)).output.doubts, [{ code: 'label_in_order', message: /"at"/ }])
})

t.test('a split that keeps a leak from scripts raises no doubt', async (t) => {
  t.equal((await splitRows(t, patients, { group: 'leak' })).output.doubts, undefined)
  t.equal((await splitRows(t, lagged(amounts, 30), IN_TIME)).output.doubts, undefined)
})

const series = (make) => (source) => {
  let last = 0
  return times(300, (at) => {
    const row = make(source, at, last)
    last = row.y
    return { at, ...row }
  })
}

for (const [name, make, options] of [
  ['noise', ({ normal, coin }) => times(200, (id) => ({ id, a: normal(), b: coin(), y: coin() }))],
  ['a tiny table', ({ normal, coin }) => times(10, (id) => ({ id, a: normal(), b: coin(), y: coin() }))],
  [
    'strong classes in a sorted file',
    ({ normal }) => times(150, (x) => ({ a: 3 * Math.floor(x / 50) + normal(), y: Math.floor(x / 50) })),
  ],
  ['a strong line', ({ normal }) => times(200, normal).map((a) => ({ a, y: a + normal() / 5 }))],
  ['ranks beside ids', ({ random }) => shuffled(times(200, Number), random).map((y, id) => ({ id, y }))],
  ['a noisy trend, shuffled', series(({ normal }, at) => ({ y: at + normal() }))],
  ['a steep trend', series(({ normal }, at) => ({ a: at + normal(), y: at + normal() / 100 })), IN_TIME],
  ['a random walk', series(({ normal }, _at, last) => ({ a: last + normal(), y: last + normal() })), IN_TIME],
  [
    'long spells',
    series(({ random }, at, last) => ({ week: Math.floor(at / 7), y: random() < 0.03 ? 1 - last : last })),
    IN_TIME,
  ],
  [
    'two shops in turn',
    series(({ normal }, at) => ({ a: 9 * (at % 2) + normal(), y: 9 * (at % 2) + normal() })),
    IN_TIME,
  ],
]) {
  t.test(`${name} raises no doubt`, async (t) => {
    for (let seed = 1; seed <= 5; seed++) {
      t.equal((await splitRows(t, make(sourceOf(seed)), options)).output.doubts, undefined)
    }
  })
}
