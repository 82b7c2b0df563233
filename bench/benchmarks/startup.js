import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { BENCH, CHECKOUT } from '../harness/paths.js'
import { runToEnd } from '../harness/processes.js'
import { interleave } from '../harness/samples.js'
import { atMost, measured, single } from '../harness/table.js'

export const startup = {
  title: 'Start, run one step of a `.ts` flow, and exit',

  async measure(lab) {
    const timeOf = await interleave([bareNode, oneStep], 15, (run) => run(lab.newFolder()))
    return [
      measured('`node -e 0`, ms', timeOf(bareNode)),
      measured('`node bin/run.js flow.ts`, ms', timeOf(oneStep)),
      single('Stepbook ÷ bare Node', timeOf(oneStep).median / timeOf(bareNode).median, atMost(6)),
    ]
  },
}

async function bareNode(cwd) {
  const { processMs } = await runToEnd([process.execPath, '-e', '0'], { cwd })
  return processMs
}

async function oneStep(cwd) {
  fs.cpSync(path.join(BENCH, 'one-step'), cwd, { recursive: true })
  const argv = [process.execPath, path.join(CHECKOUT, 'bin/run.js'), 'flow.ts', '--envelope', 'envelope.json']
  const { stdout, processMs } = await runToEnd(argv, { cwd })
  assert.equal(JSON.parse(stdout), 42)
  assert.match(fs.readFileSync(path.join(cwd, '.stepbook/latest/journal.ndjson'), 'utf8'), /"type":"step"/)
  return processMs
}
