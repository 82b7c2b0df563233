// Reads the data, spends the training budget, and writes the predictions. The model is in model.js.
import fs from 'node:fs'
import { parseArgs } from 'node:util'
import { createModel } from './model.js'

const text = { type: 'string' }
const { values: flags } = parseArgs({ options: { 'data-path': text, epochs: text, seed: text, split: text } })

function read(set) {
  const lines = fs.readFileSync(`${flags['data-path']}/${set}.jsonl`, 'utf8').trim().split('\n')
  return lines.map((line) => JSON.parse(line))
}

const model = createModel(Number(flags.seed))
const examples = read('train')
for (let epoch = 0; epoch < Number(flags.epochs); epoch++) model.learn(examples)

const predictions = read(flags.split).map(({ row_id, pixels }) => `${row_id},${model.predict(pixels)}\n`)
fs.writeFileSync('predictions.csv', `row_id,prediction\n${predictions.join('')}`)
