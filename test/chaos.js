// npm run chaos [KILLS] [SEED]
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { survivesKills } from './support/kills.js'
import { quickStart } from './support/quick-start.js'

const [kills = 1000, seed = 1] = process.argv.slice(2).map(Number)
const began = performance.now()
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'stepbook-chaos-'))
process.on('exit', () => fs.rmSync(folder, { recursive: true, force: true }))
const start = quickStart(folder)

// The real command is slow to start, so it gets few of the kills.
const ofCommand = Math.ceil(kills / 100)
const lanes = Math.min(os.availableParallelism(), 8)
const shareOf = (lane) => Math.floor((kills - ofCommand + lane) / lanes)
const tallies = await Promise.all([
  survivesKills(ofCommand, `${seed} command`),
  ...Array.from({ length: lanes }, (_, lane) => survivesKills(shareOf(lane), `${seed} ${lane}`, start)),
])

const total = (figure) => tallies.reduce((sum, tally) => sum + tally[figure], 0)
console.log(
  `${total('kills')} kills over ${total('runs')} runs, in ${Math.round((performance.now() - began) / 1000)} s. ` +
    `${total('afterWriting')} came after the process had added to its journal, and ${ofCommand} were of the command.\n` +
    'No record was lost, no finished step ran again, and every request was charged and was as without the kills.',
)
