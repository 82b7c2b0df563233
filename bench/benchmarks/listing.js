import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { CHECKOUT } from '../harness/paths.js'
import { runToEnd } from '../harness/processes.js'
import { interleave } from '../harness/samples.js'
import { measured, single, under } from '../harness/table.js'
import { STEPBOOK } from '../steps/contestants.js'

const RUNS = 1000
const CRASHED_EVERY = 10

export const listing = {
  title: '`ls` of 1,000 runs of 100 steps, a tenth of them crashed',

  async measure(lab) {
    const store = await lab.newStore(STEPBOOK)
    await lab.trial(STEPBOOK, { mode: 'sequential', steps: 100 }, { store })
    const whole = fs.readFileSync(path.join(store.folder, 'latest/journal.ndjson'), 'utf8')
    const cut = whole.slice(0, whole.trimEnd().lastIndexOf('\n') + 1)
    for (let run = 1; run < RUNS; run++) {
      fs.mkdirSync(path.join(store.folder, `runs/${run}`))
      fs.writeFileSync(path.join(store.folder, `runs/${run}/journal.ndjson`), run % CRASHED_EVERY === 1 ? cut : whole)
    }

    const timeOf = await interleave([list], 7, (run) => run(store.folder))
    return [measured('The whole process, ms', timeOf(list)), single('Seconds', timeOf(list).median / 1000, under(1))]
  },
}

async function list(cwd) {
  const { stdout, processMs } = await runToEnd(
    [process.execPath, path.join(CHECKOUT, 'bin/run.js'), 'ls', '--dir', '.'],
    { cwd },
  )
  assert.equal(stdout.match(/ (completed|crashed) /g).length, RUNS)
  return processMs
}
