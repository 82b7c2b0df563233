// A job that outlives its runner, as one on a cluster would: gradient descent on a parabola, from a starting point.
import { renameSync, writeFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'

const [resultFile, start, rate] = process.argv.slice(2)

let x = Number(start)
for (let epoch = 0; epoch < 20; epoch++) {
  x -= Number(rate) * 2 * (x - 3)
  await setTimeout(25)
}
writeFileSync(`${resultFile}.part`, JSON.stringify({ loss: (x - 3) ** 2 }))
renameSync(`${resultFile}.part`, resultFile)
