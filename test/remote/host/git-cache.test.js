import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { tipsOf } from '#lib/remote/host/git-cache.js'
import { needs } from '../../support/programs.js'
import { scratch } from '../../support/run.js'

t.test('handoffs that come at once share one cache, and none waits on the lock of another', needs('git'), async (t) => {
  const [root, project] = [scratch(t), 'a'.repeat(40)]
  t.same(await Promise.all([1, 2, 3, 4].map(() => tipsOf(root, project))), [[], [], [], []])
  t.same(fs.readdirSync(path.join(root, 'repos')), [`${project}.git`])

  fs.writeFileSync(path.join(root, 'repos', `${project}.git/config.lock`), '')
  t.same(await tipsOf(root, project), [])
})
