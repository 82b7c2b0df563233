import fs from 'node:fs'
import path from 'node:path'
import { metrics, readTable, splitData } from 'stepbook/research'
import { testFlow } from 'stepbook/testkit'
import t from 'tap'
import { scratch } from '../support/run.js'
import { jsonLines } from './support.js'

const read = (t, content, name = 'a.csv') => readTable(path.join(scratch(t, { [name]: content }), name), name)
const ROWS = jsonLines(200, (x) => ({ x, y: x < 20 ? 'rare' : 'common', patient: x % 25 }))

async function split(options, content = ROWS, file = 'a.jsonl') {
  const run = await testFlow(() => splitData('split', { file, label: 'y', ...options }), { files: { [file]: content } })
  const place = (name) => path.join(run.folder, '..', run.output.folder, name)
  const rows = async (set) => (await readTable(place(`${set}.${run.output.format}`))).rows.map(({ cells }) => cells)
  return { ...run, place, sets: run.output && (await Promise.all(['train', 'validation', 'test'].map(rows))) }
}

for (const [form, content] of Object.entries({
  'a BOM, CRLF and blank rows': '\uFEFFname,size\r\n\r\n"Roe, Ann",1\r\n,\r\nJosé,2\r\n\r\n',
  'semicolons, and commas in values': 'name;size\nRoe, Ann;1\nJosé;2',
  "Excel's hint and empty columns": 'sep=;\nname;size;;\nRoe, Ann;1;;\nJosé;2;;\n',
  'tabs, in UTF-16': Buffer.from('\uFEFFname\tsize\nRoe, Ann\t1\nJosé\t2\n', 'utf16le'),
  'JSON Lines with a BOM and blank lines': '\uFEFF{"name":"Roe, Ann","size":"1"}\r\n\r\n{"name":"José","size":"2"}\r\n',
})) {
  t.test(`a table with ${form} is read`, async (t) => {
    t.strictSame(
      (await read(t, content)).rows.map(({ cells }) => cells),
      [
        { name: 'Roe, Ann', size: '1' },
        { name: 'José', size: '2' },
      ],
    )
  })
}

t.test('a file that is no table is refused by its line and cause', async (t) => {
  for (const [content, message, name] of [
    ['Sales\nx,y\n1,2\n', /line 2: .* remove any title/],
    ['x,y\n1,2\n\n3\n', /line 4: it has no value for y/],
    ['x,y\n1,2,3\n', /line 2: column 3 has a value, but no name/],
    ['x,x\n1,2\n', /two columns are named "x"/],
    ['x,y\n1,2\nx,y\n3,4\n', /line 3: it repeats the header/],
    ['x,y\n1,2\nTotal,2\n', /line 3: it holds totals/],
    ['x,y\nkg,-\n1,2\n3,4\n5,6\n', /line 2: it holds units/],
    ['x,y\n1,"2\n', /Quote Not Closed/],
    [Buffer.from('x,y\nJosé,2\n', 'latin1'), /Save it as UTF-8/],
    ['{"x":1}\n[2]\n', /line 2: this is not an object/, 'a.jsonl'],
  ]) {
    await t.rejects(read(t, content, name), { code: 'bad_table', message })
  }
})

t.test('a first row with missing or odd numbers is not taken for units', async (t) => {
  for (const first of ['NA,NA', 'big,2', '1 kg,2 m']) {
    t.equal((await read(t, `x,y\n${first}\n1,2\n3,4\n5,6\n`)).rows.length, 4)
  }
})

t.test('numbers with commas, and labels that differ only in case, are warned of', async (t) => {
  const warnings = async (row) => {
    const content = ['price;note;y', ...Array.from({ length: 20 }, (_, x) => row(x))].join('\n')
    return (await split({}, content, 'a.csv')).records.filter(({ type }) => type === 'warn')
  }
  t.same(await warnings((x) => `${x}.5;1,2 or 3;cat`), [])
  for (const price of ['1037,75', '1,037.75', '1.037,75']) {
    t.match(await warnings((x) => `${[price, 'NA', 3][x % 3]};a;${x === 7 ? 'CAT' : 'cat'}`), [
      { code: 'numbers_as_text', id: 'split', message: /a\.csv: the numbers in price have/ },
      { code: 'labels_alike', message: /cat, CAT/ },
    ])
  }
})

t.test('the seed alone decides the sets, which hold every row once', async (t) => {
  const [first, again, other] = await Promise.all([split({ seed: 1 }), split({ seed: 1 }), split({ seed: 2 })])
  t.same(first.output.rows, { train: 140, validation: 30, test: 30 })
  t.equal(new Set(first.sets.flat().map(({ x }) => x)).size, 200)
  t.same(again.sets, first.sets)
  t.not(other.output.testDigest, first.output.testDigest)
})

t.test('held-out rows show no label, by a column, by their order or in the journal', async (t) => {
  const { sets, records } = await split({ drop: ['patient'] })
  t.same(
    sets.map(([row]) => Object.keys(row)),
    [
      ['row_id', 'x', 'y'],
      ['row_id', 'x'],
      ['row_id', 'x'],
    ],
  )
  const order = sets[2].map(({ x }) => x)
  t.notSame(
    order,
    order.toSorted((a, b) => a - b),
  )
  t.notMatch(JSON.stringify(records), /rare|common/)
})

t.test('a group stays in one set', async (t) => {
  const { sets } = await split({ group: 'patient' })
  t.same(
    sets.map((rows) => new Set(rows.map(({ patient }) => patient)).size),
    [18, 3, 4],
  )
})

t.test('a stratum has its share of every set', async (t) => {
  const { sets } = await split({ stratum: 'y' })
  t.same(
    sets.map((rows) => rows.filter(({ x }) => x < 20).length),
    [14, 3, 3],
  )
})

t.test('a key names the sets, and duplicates that cross them are reported', async (t) => {
  const csv = 'x;y;fold\n1,5;a;train\n2;b;train\n2;b;train\n3;a;Val\n1,5;b;test\n'
  const { output, place } = await split({ key: 'fold' }, csv, 'a.csv')
  t.same(
    [output.rows, output.duplicates],
    [
      { train: 3, validation: 1, test: 1 },
      { count: 2, lines: [[2, 6]] },
    ],
  )
  t.equal(fs.readFileSync(place('test.csv'), 'utf8'), 'row_id,x\n0,"1,5"\n')
})

t.test('data that cannot be split is refused with the cause', async (t) => {
  t.match((await split({ label: 'Y' })).reason, /no column "Y". Did you mean "y"/)
  t.match((await split({}, 'x,y\n1,a\n2,\n', 'a.csv')).reason, /line 3: "y" is blank/)
  t.match((await split({ group: 'y' })).reason, /leave the \w+ set empty/)
  t.match((await split({ key: 'y' })).reason, /line 1: "y" is "rare". Use train, validation or test/)
  t.match((await split({ key: 'patient', stratum: 'y' })).reason, /only one of key and stratum/)
})

t.test('small strata have their share of every set', async (t) => {
  const files = { 'data.jsonl': jsonLines(300, (x) => ({ x, y: x % 100 })) }
  const { rows } = (
    await testFlow(() => splitData('split', { file: 'data.jsonl', label: 'y', stratum: 'y' }), { files })
  ).output
  t.ok(Math.abs(rows.test - 45) <= 3 && Math.abs(rows.validation - 45) <= 3, JSON.stringify(rows))
})

t.test(
  'numbers that JSON cannot carry are refused with their fix, and Python may spell true its own way',
  async (t) => {
    await t.rejects(read(t, '{"id": 9007199254740993}', 'a.jsonl'), /9007199254740993 is too large.*quotes/)
    await t.rejects(read(t, '{"x": NaN}', 'a.jsonl'), /Write null/)
    t.equal((await read(t, '{"id": "9007199254740993", "x": 0.12345678901234567}', 'a.jsonl')).rows.length, 1)
    t.equal(metrics.accuracy.score([{ label: 'true', prediction: 'True' }]), 1)
  },
)
