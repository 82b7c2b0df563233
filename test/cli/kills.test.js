import t from 'tap'
import { survivesKills } from '../support/kills.js'

t.test('real processes that are killed with SIGKILL lose no record and repeat no finished step', async (t) => {
  await t.resolves(survivesKills(12, 'test'))
})
