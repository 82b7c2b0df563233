import fs from 'node:fs'
import path from 'node:path'
import { readJournal } from 'stepbook'
import t from 'tap'
import { CHECKOUT, cli } from '../support/cli.js'
import { scratch } from '../support/run.js'

t.test('a run that was written in format 1, in another folder, resumes with nothing repeated', async (t) => {
  const cwd = scratch(t)
  fs.cpSync(path.join(CHECKOUT, 'fixtures/format-1'), cwd, { recursive: true })
  const before = (await readJournal(path.join(cwd, 'store/runs/old'))).length

  const { json, stderr } = await cli(['resume', '--dir', 'store', '--answer', 'approve=yes'], { cwd })
  t.strictSame(json, {
    values: ['1970-01-01T00:00:00.000Z', '7', [[1, 'NaN']], 'aGk=', { $stepbook: 1 }],
    deep: ['core'],
    caught: 'RangeError',
    tries: 2,
    doubled: [2, 4, 6],
    stdout: 'Ada\n',
    first: '5',
    last: '9',
  })
  const added = (await readJournal(path.join(cwd, 'store/runs/old')))
    .slice(before)
    .filter(({ type }) => type === 'step')
  t.same(
    added.map(({ id }) => id),
    ['talk/approve', 'talk/math.add', 'talk/model#2', 'talk', 'good'].map((id) => `finish/${id}`).concat('finish'),
  )
  t.match(stderr, 'rounds 4/10 · tool calls 2/10')
})
