import { hash } from 'node:crypto'
import t from 'tap'
import { climbing, predicting } from '../research/climbing.js'
import { csv, trying } from '../research/support.js'
import { needs } from '../support/programs.js'

const CLIMBS = 20

/** Guesses that depend on the row, the experiment and, for one row in eight, the seed. */
const guessing = (salt) =>
  predicting(`h=$(((x + ${salt} + (x % 8 == 0) * seed * 7919) * 40503 % 65521)); y=$((h * h / 251 % 2))`)

t.test('on pure noise, validation climbs, but at most 2 of 20 climbs claim a gain', needs('git'), async (t) => {
  const results = []
  for (let seed = 0; seed < CLIMBS; seed++) {
    const files = {
      'data.csv': csv('x,y', 300, (x) => [x, hash('sha256', `${seed} ${x}`, 'buffer')[0] % 2]),
      'predict.sh': guessing(0).input.content,
    }
    const turns = Array.from({ length: 6 }, (_, index) => trying(`Guess ${index}`, guessing(1000 * (index + 1))))
    results.push(
      (await climbing(t, { files, turns, split: { seed }, options: { minGain: { seeds: 3 } } }).run()).output,
    )
  }
  const climbed = results.filter(({ best }) => best.experiment > 0).length
  const claimed = results.filter(({ holdout }) => holdout.gain.established).length
  t.ok(climbed >= CLIMBS / 4, `${climbed} kept an experiment`)
  t.ok(claimed <= 2, `${claimed} claimed a gain`)
})
