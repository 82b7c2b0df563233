import fs from 'node:fs'
import t from 'tap'
import { LIST, publicApi } from './api.js'

t.test('the public API is as api.txt lists it', async (t) => {
  const [listed, real] = [fs.readFileSync(LIST, 'utf8').trim().split('\n'), await publicApi()]
  const missing = (lines, from) => lines.filter((line) => !from.includes(line))
  t.same(missing(listed, real), [], 'nothing is gone. If a break is meant, run: npm run api')
  t.same(missing(real, listed), [], 'nothing is new. If it is to be kept for ever, run: npm run api')
})
