import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { describeData } from '#lib/research/data/store.js'
import { splitFiles, splitRows, times } from './splitting.js'

const column = (rows, name) => rows.map((row) => row[name])
const range = (from, to) => times(to - from, (index) => from + index)
const sorted = (numbers) => numbers.toSorted((a, b) => a - b)
const day = (index) => new Date(Date.UTC(2024, 0, 1 + index)).toISOString().slice(0, 10)
const SERIES = times(100, (at) => ({ at, day: day(at), y: (at * at) % 7 }))

t.test('a split with the first options is recorded, drawn and described as it always was', async (t) => {
  const rows = times(20, (x) => ({ x, g: x % 10, y: (x * x) % 3 }))
  const { records, output, given } = await splitRows(t, rows)
  t.strictSame(records.find(({ type }) => type === 'step').input, {
    file: 'a.jsonl',
    label: 'y',
    drop: [],
    seed: 0,
    validation: 0.15,
    test: 0.15,
  })
  t.same(Object.keys(output), ['source', 'format', 'features', 'label', 'rows', 'duplicates', 'testDigest', 'folder'])
  t.equal(
    describeData(output),
    'A folder with `train.jsonl` (14 rows) and `SPLIT.jsonl`. Both have the columns row_id, x, g. ' +
      'Only the first has the label, y. Predict it for every row of the second.',
  )
  t.same(column((await given('test')).heldOut, 'x'), [11, 3, 18])
  for (const [options, wanted] of [
    [{ group: 'g' }, [13, 3]],
    [{ stratum: 'y' }, [9, 17, 7]],
  ]) {
    t.same(column((await (await splitRows(t, rows, options)).given('test')).heldOut, 'x'), wanted)
  }
})

t.test('a split by time keeps the order, and trains on all that came before each held-out set', async (t) => {
  for (const time of ['at', 'day']) {
    const { given } = await splitRows(t, SERIES.toReversed(), { time })
    const [validation, test] = [await given('validation'), await given('test')]
    t.same(
      [validation.train, validation.heldOut, test.train, test.heldOut].map((rows) => column(rows, 'at')),
      [range(0, 70), range(70, 85), range(0, 85), range(85, 100)],
    )
    t.same(column(test.labels, 'label'), column(SERIES.slice(85), 'y').map(String))
  }
})

t.test('equal times stay in one set, where the order of the file does not show', async (t) => {
  const { given } = await splitRows(
    t,
    times(99, (x) => ({ x, at: Math.floor(x / 11), y: x % 2 })),
    { time: 'at' },
  )
  const order = column((await given('test')).heldOut, 'x')
  t.same(sorted(order), range(88, 99))
  t.notSame(order, range(88, 99))
})

t.test('times in different zones are ordered by the instant', async (t) => {
  const rows = ['2024-01-01T12:00+09:00', '2024-01-01 05:00:00.5Z', '2024-01-01T01:00:00-0500'].map((at, y) => ({
    at,
    y,
  }))
  const { given } = await splitRows(t, rows.toReversed(), { time: 'at', validation: 0.33, test: 0.33 })
  t.same(column((await given('test')).train, 'y'), [0, 1])
})

t.test('a gap is left out before each held-out set, and counted', async (t) => {
  for (const options of [
    { time: 'at', gap: 3 },
    { time: 'day', gap: '3 days' },
    { time: 'day', gap: '72 hours' },
  ]) {
    const { given, output } = await splitRows(t, SERIES, options)
    const [validation, test] = [await given('validation'), await given('test')]
    t.same(
      [validation.train, validation.heldOut, test.train, test.heldOut].map((rows) => column(rows, 'at')),
      [range(0, 67), range(70, 82), range(0, 82), range(85, 100)],
    )
    t.same(output.gap, { length: options.gap, rows: 6 })
  }
})

t.test('held-out rows of a split by time are grouped in consecutive blocks', async (t) => {
  const rows = times(400, (x) => ({ at: x >> 1, y: x % 3 }))
  const { labels } = await (await splitRows(t, rows, { time: 'at', test: 0.5 })).given('test')
  t.same(
    column(labels, 'group'),
    times(200, (index) => String(100 + 10 * Math.floor(index / 20))),
  )
})

t.test('a time or a gap that could be read in two ways is refused', async (t) => {
  for (const [values, gap, message] of [
    [['2024-01-01', '01/02/2024'], 0, /line 2: "at" is "01\/02\/2024". Write a number, or an ISO date/],
    [['2024-02-30'], 0, /line 1: .* ISO date/],
    [['2024-01-01T10:00Z', '2024-01-01T11:00'], 0, /line 2: .* without a time zone, but it began with a date with/],
    [['2024-01-01', 2024], 0, /line 2: "at" is a number/],
    [['2024-01-01'], 7, /gap needs a unit, as in "7 days"/],
    [[1, 2], '7 days', /gap must be a number/],
    [[20240131, 20240201], 1, /dates written as numbers/],
    [['2024-01-01'], '1 month', /"gap" is "1 month"/],
    [range(0, 20), 10, /validation set empty.* shorten the gap/],
  ]) {
    const rows = values.map((at) => ({ at, y: 1 }))
    t.match((await splitRows(t, rows, { time: 'at', gap })).reason, message)
  }
})

t.test("a key's sets stay in order if there is a time, and the lack of one is warned of", async (t) => {
  const rows = SERIES.map((row) => ({ ...row, set: row.at < 50 ? 'train' : row.at < 80 ? 'val' : 'test' }))
  const timed = await splitRows(t, rows, { key: 'set', time: 'day' })
  const { train, heldOut } = await timed.given('validation')
  t.same([column(train, 'at'), column(heldOut, 'at'), timed.warnings], [range(0, 50), range(50, 80), []])
  t.match((await splitRows(t, rows, { key: 'set' })).warnings, [{ code: 'time_shuffled', message: /time: "day"/ }])
  const mixed = rows.with(99, { ...rows[99], set: 'train' })
  t.match((await splitRows(t, mixed, { key: 'set', time: 'day' })).output.doubts, [{ code: 'sets_overlap' }])
})

/** One patient in ten has the rare class, in half of the visits. */
const VISITS = times(200, (patient) =>
  times(2 + 2 * (patient % 3), (visit) => ({ patient, y: patient % 10 === 0 && visit % 2 ? 'rare' : 'common' })),
).flat()
const rareIn = (labels) => labels.filter(({ label }) => label === 'rare').length

t.test('groups stay whole while each stratum gets its share', async (t) => {
  const digests = new Set()
  for (const seed of range(0, 5)) {
    const { given, output } = await splitRows(t, VISITS, { group: 'patient', stratum: 'y', seed })
    const [validation, test] = [await given('validation'), await given('test')]
    const patients = [test.train, validation.heldOut, test.heldOut].flatMap((rows) => [
      ...new Set(column(rows, 'patient')),
    ])
    t.same(sorted(patients), range(0, 200))
    for (const { labels } of [validation, test]) {
      t.ok(
        Math.abs(rareIn(labels) - 5.85) < 1.5 && Math.abs(labels.length - 120) < 5,
        `${rareIn(labels)} of ${labels.length}`,
      )
    }
    digests.add(output.testDigest)
  }
  t.equal(digests.size, 5)
})

t.test('folds hold out every row but those of the test set once, by group and stratum', async (t) => {
  const rows = VISITS.map((row, x) => ({ ...row, x }))
  for (const options of [{ stratum: 'y' }, { group: 'patient', stratum: 'y' }]) {
    const { given, output } = await splitRows(t, rows, { folds: 4, ...options })
    const test = await given('test')
    const others = sorted(column(test.train, 'x'))
    const folds = await Promise.all(range(0, 4).map((fold) => given('validation', fold)))
    t.same(sorted([...others, ...column(test.heldOut, 'x')]), range(0, rows.length))
    t.same(sorted(folds.flatMap(({ heldOut }) => column(heldOut, 'x'))), others)
    for (const { train, heldOut, labels } of folds) {
      t.same(sorted(column([...train, ...heldOut], 'x')), others)
      t.same(
        column(labels, 'label'),
        heldOut.map(({ x }) => rows[x].y),
      )
      t.ok(Math.abs(rareIn(labels) - 8.3) < 1.5, `${rareIn(labels)} are rare`)
      if (options.group) t.notOk(heldOut.some(({ patient }) => column(train, 'patient').includes(patient)))
    }
    t.equal(output.rows.validation, folds[0].labels.length)
    t.equal(output.testDigest, (await splitRows(t, rows, options)).output.testDigest)
  }
})

t.test('folds in time have a training set that grows', async (t) => {
  const { given } = await splitRows(t, SERIES, { time: 'at', folds: 3, test: 0.2, gap: 2 })
  const folds = await Promise.all([...range(0, 3).map((fold) => given('validation', fold)), given('test')])
  t.same(
    folds.map(({ train, heldOut }) => [column(train, 'at'), column(heldOut, 'at')]),
    [
      [20, 40],
      [40, 60],
      [60, 78],
      [80, 100],
    ].map(([from, to]) => [range(0, from - 2), range(from, to)]),
  )
})

t.test('options that contradict each other are refused', async (t) => {
  for (const [options, message] of [
    [{ time: 'at', group: 'y' }, /only one of time and group/],
    [{ folds: 3, validation: 0.2 }, /only one of folds and validation/],
    [{ folds: 3, key: 'y' }, /only one of key and folds/],
    [{ folder: 'pets' }, /only one of folder and file/],
    [{ gap: 2 }, /gap needs time/],
    [{ folds: 1 }, /from 2 to 100/],
    [{ folds: 9, group: 'y' }, /set empty.* fewer folds/],
    [{ files: 'y' }, /"y" holds the paths of the files/],
  ]) {
    t.match((await splitRows(t, SERIES, options)).reason, message)
  }
})

const PETS = Object.fromEntries(
  ['cat', 'dog'].flatMap((pet) => times(20, (index) => [`pets/${pet}/${pet}.${index}.png`, `${pet} ${index}`])),
)

t.test("a folder's files reach scripts with nothing but their content to tell their class", async (t) => {
  const clutter = { 'pets/cat/.DS_Store': '', 'pets/.cache/a.png': '', 'pets/dog/Thumbs.db': '', 'pets/notes.txt': '' }
  const markCats = (workspace) => {
    for (const name of Object.keys(PETS).filter((each) => each.includes('cat'))) {
      fs.utimesSync(path.join(workspace, name), 1000, 1000)
      fs.chmodSync(path.join(workspace, name), 0o500)
    }
  }
  const { given, output, warnings } = await splitFiles(t, { ...PETS, ...clutter }, { folder: 'pets' }, markCats)
  t.hasStrict(output, { files: 'path', features: ['path'], rows: { train: 28, validation: 6, test: 6 } })
  t.match(warnings, [{ code: 'files_skipped', message: /notes\.txt/ }])
  t.equal(output.doubts, undefined)

  fs.rmSync(output.source, { recursive: true })
  const { folder, train, heldOut, labels, contentOf } = await given('test')
  t.same(fs.readdirSync(folder).sort(), ['test', 'test.csv', 'train', 'train.csv'])
  t.same(
    heldOut,
    times(6, (id) => ({ row_id: id, path: `test/${id}.png` })),
  )
  const classesOf = (rows) => rows.map((row) => contentOf(row.path).split(' ')[0])
  t.same([classesOf(train), classesOf(heldOut)], [column(train, 'label'), column(labels, 'label')])
  t.equal(classesOf(heldOut).filter((pet) => pet === 'cat').length, 3)
  const stats = heldOut.map((row) => fs.statSync(path.join(folder, row.path)))
  t.equal(new Set(stats.map(({ mode, mtimeMs }) => `${mode} ${mtimeMs}`)).size, 1)
})

t.test('a folder that has no classes is refused', async (t) => {
  for (const [files, message] of [
    [{}, /pets cannot be read as a folder/],
    [{ 'pets/a.png': '', 'pets/cat/b.png': '' }, /a subfolder of files for each class/],
    [{ 'pets/train/cat/a.png': '', 'pets/test/cat/b.png': '' }, /sets and not classes/],
  ]) {
    t.match((await splitFiles(t, files, { folder: 'pets' })).reason, message)
  }
})

t.test("a table's files are renamed, compared by content, and named as a source", async (t) => {
  const table = (...lines) => ['scan,age,y,set', ...lines].join('\n')
  const files = {
    'data/a.csv': table('scans/ill/a.nii.gz,1,1,train', 'scans/well/b.nii.gz,2,0,val', 'scans/ill/c.nii.gz,3,1,test'),
    'data/lost.csv': table('scans/ill/a.nii.gz,1,1,train', 'scans/gone.png,2,0,val'),
    'data/top.csv': table('one/a,1,1,train', 'one/b,2,0,val', 'two/c,3,1,test'),
    'data/scans/ill/a.nii.gz': 'same',
    'data/scans/well/b.nii.gz': 'other',
    'data/scans/ill/c.nii.gz': 'same',
    'one/a': 'a',
    'one/b': 'b',
    'two/c': 'c',
  }
  const split = (file) => splitFiles(t, files, { file, label: 'y', files: 'scan', key: 'set' })
  const sourcesOf = ({ output, workspace }) => output.otherSources.map((each) => path.relative(workspace, each))
  const run = await split('data/a.csv')
  t.same((await run.given('test')).heldOut, [{ row_id: 0, scan: 'test/0.nii.gz', age: 3 }])
  t.same(run.output.duplicates, { count: 2, lines: [[2, 4]] })
  t.same(sourcesOf(run), ['data/scans'])
  t.same(sourcesOf(await split('data/top.csv')), ['one', 'two/c'], 'the workspace itself is never one')
  t.match((await split('data/lost.csv')).reason, /line 3: .*gone\.png cannot be read/)
})

t.test('where links lead is a source too', async (t) => {
  const link = (workspace) => {
    fs.mkdirSync(path.join(workspace, 'linked'))
    for (const pet of ['cat', 'dog']) fs.symlinkSync(`../pets/${pet}`, path.join(workspace, 'linked', pet))
  }
  const { output, workspace } = await splitFiles(t, PETS, { folder: 'linked' }, link)
  t.same(output.otherSources, [path.join(workspace, 'pets')])
})

t.test('classes that differ in their extension are doubted', async (t) => {
  const files = Object.entries(PETS).map(([name, content]) => [name.replace(/(dog\.\d+)\.png/, '$1.jpg'), content])
  const { output } = await splitFiles(t, Object.fromEntries(files), { folder: 'pets' })
  t.match(output.doubts, [{ code: 'label_in_extension' }])
})
