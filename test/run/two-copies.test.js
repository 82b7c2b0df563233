import path from 'node:path'
import t from 'tap'
import { CHECKOUT } from '../support/cli.js'
import { harness } from '../support/run.js'

t.test('a step from another copy of the package names both copies', async (t) => {
  const other = await import('../../dist/bundle/index.js')
  const { error } = await harness(t).run(() => other.step('a', () => 1))
  t.equal(error.code, 'two_copies')
  for (const folder of ['dist,', 'dist/bundle.']) t.match(error.message, path.join(CHECKOUT, folder))
  t.throws(() => other.step('a', () => 1), { code: 'outside_run' })
})
