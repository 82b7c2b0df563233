// npm run chaos [KILLS] [SEED]
import { availableParallelism } from 'node:os'
import { survivesKills } from './support/kills.js'

const [kills = 1000, seed = 1] = process.argv.slice(2).map(Number)
const lanes = Math.min(availableParallelism(), 8)
const shareOf = (lane) => Math.floor((kills + lane) / lanes)

const runs = await Promise.all(
  Array.from({ length: lanes }, (_, lane) => survivesKills(shareOf(lane), `${seed} ${lane}`)),
)
console.log(
  `${kills} kills over ${runs.reduce((a, b) => a + b)} runs: no record was lost, and no finished step ran again.`,
)
