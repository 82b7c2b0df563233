import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { BENCH, CHECKOUT } from '../harness/paths.js'
import { runToEnd } from '../harness/processes.js'
import { interleave } from '../harness/samples.js'
import { measured, single, under } from '../harness/table.js'
import { OWN_LOOP } from '../rounds/contestants.js'
import { ANSWER, MODEL, UNIQUE_BYTES } from '../rounds/script.js'
import { envelope } from '../rounds/stepbook.js'
import { sizeOf, withServer } from './agent.js'

export const external = {
  title: 'Other agents',

  measure: (lab) =>
    withServer(async (url) => {
      const sampleOf = await interleave(['time'], 5, async (job) => (await wrap(lab, url, job)).printed)
      const wrapped = await wrap(lab, url, 'converse')
      assert.equal(wrapped.printed, ANSWER)
      const store = await lab.newStore(OWN_LOOP)
      await lab.trial(OWN_LOOP, { url }, { store })

      const timeOf = (figure) => sampleOf('time', figure)
      return [
        measured(
          'A call with a 100 KB prompt, straight to the server, ms',
          timeOf(({ directMs }) => directMs),
        ),
        measured(
          'The same through the gateway, ms',
          timeOf(({ gatewayMs }) => gatewayMs),
        ),
        measured(
          'What the gateway adds, ms',
          timeOf(({ directMs, gatewayMs }) => gatewayMs - directMs),
          under(10),
        ),
        single('200 rounds through the gateway: run folder ÷ unique content', wrapped.bytes / UNIQUE_BYTES, under(2)),
        single(
          `200 rounds of ${OWN_LOOP.label}: run folder ÷ unique content`,
          sizeOf(store.folder) / UNIQUE_BYTES,
          under(2),
        ),
      ]
    }),
}

/** Runs a job of the program under `stepbook wrap`. Returns what it printed, and the size of its run. */
async function wrap(lab, url, job) {
  const cwd = lab.newFolder()
  fs.writeFileSync(path.join(cwd, 'envelope.json'), JSON.stringify(envelope))
  const flags = ['--envelope', 'envelope.json', '--model', `local:${MODEL}`, '--base-url', url, '--quiet']
  const program = [process.execPath, path.join(BENCH, 'rounds/program.js'), job, url]
  const { stdout } = await runToEnd(
    [process.execPath, path.join(CHECKOUT, 'bin/run.js'), 'wrap', ...flags, '--', ...program],
    { cwd },
  )
  return { printed: JSON.parse(stdout), bytes: sizeOf(path.join(cwd, '.stepbook')) }
}
