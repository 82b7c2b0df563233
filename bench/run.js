import os from 'node:os'
import { parseArgs } from 'node:util'
import { agent } from './benchmarks/agent.js'
import { external } from './benchmarks/external.js'
import { growth } from './benchmarks/growth.js'
import { handoff } from './benchmarks/handoff.js'
import { listing } from './benchmarks/listing.js'
import { messages } from './benchmarks/messages.js'
import { parallel } from './benchmarks/parallel.js'
import { postgres } from './benchmarks/postgres.js'
import { longResume, resume } from './benchmarks/resume.js'
import { scale } from './benchmarks/scale.js'
import { longer, sequential } from './benchmarks/sequential.js'
import { startup } from './benchmarks/startup.js'
import { sweep } from './benchmarks/sweep.js'
import { syncs } from './benchmarks/syncs.js'
import { viewer } from './benchmarks/viewer.js'
import { Lab } from './harness/lab.js'
import { describeMachine } from './harness/machine.js'
import { installPeers } from './harness/packages.js'
import { writePage } from './harness/page.js'
import { renderTable } from './harness/table.js'

const BENCHMARKS = {
  sequential,
  longer,
  syncs,
  scale,
  parallel,
  resume,
  'long-resume': longResume,
  startup,
  agent,
  external,
  growth,
  listing,
  sweep,
  messages,
  postgres,
  viewer,
  handoff,
}
const USAGE = `Usage: npm run bench -- [${Object.keys(BENCHMARKS).join('|')}]... [--no-peers] [--write]`

// By default a signal ends the process without its exit handlers, which stop the servers and remove the folders.
for (const signal of ['SIGHUP', 'SIGINT', 'SIGTERM']) {
  process.on(signal, () => process.exit(128 + os.constants.signals[signal]))
}

const { names, withPeers, write } = readArguments()
if (withPeers && names.some((name) => BENCHMARKS[name].hasPeers)) installPeers()

const lab = new Lab({ withPeers })
const sections = []
for (const name of names) {
  const { title, measure } = BENCHMARKS[name]
  console.error(`Measuring ${name}…`)
  sections.push(`### ${title}\n\n${await renderTable(await measure(lab))}`)
  console.log(sections.at(-1))
}
sections.push(`### Machine\n\n${describeMachine(lab)}`)
console.log(sections.at(-1))
if (write) await writePage(sections.join('\n'))

function readArguments() {
  const options = { 'no-peers': { type: 'boolean' }, write: { type: 'boolean' } }
  try {
    const { values, positionals } = parseArgs({ options, allowPositionals: true })
    const unknown = positionals.find((name) => !Object.hasOwn(BENCHMARKS, name))
    if (unknown !== undefined) throw new Error(`There is no benchmark named "${unknown}".`)
    if (values.write && (positionals.length > 0 || values['no-peers'])) {
      throw new Error('--write replaces every figure on the page, so it takes no names and no --no-peers.')
    }
    const names = positionals.length > 0 ? positionals : Object.keys(BENCHMARKS)
    return { names, withPeers: !values['no-peers'], write: values.write }
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`)
    process.exit(2)
  }
}
