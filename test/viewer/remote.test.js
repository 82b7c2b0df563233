import t from 'tap'
import { needs } from '../support/programs.js'
import { flowOf } from '../support/project.js'
import { laptop, startBox } from '../support/remote.js'
import { until } from '../support/run.js'
import { clientOf } from '../support/viewer.js'

t.test('a run on another machine is asked for its status, and not resumed here', needs('git', 'sshd'), async (t) => {
  const box = await startBox(t)
  const p = laptop(t, { 'flow.ts': flowOf(`return ask('go', 'Go on?')`) }, { box: box.target })
  await p.handOff('a')
  await p.ended('a')
  const { output } = p.start(['serve', '--port', '0'])
  const viewer = clientOf(await until(() => output.stdout.trim()))

  t.hasStrict(await viewer.read('/api/runs/a'), { status: 'remote', target: 'box' })
  t.hasStrict(await viewer.read('/api/runs/a/remote'), { status: 'waiting', target: 'box', step: 'go' })
  for (const action of ['resume', 'interrupt']) {
    t.match((await viewer.post(`/api/runs/a/${action}`)).body.error.message, /belongs to box.*"remote fetch a"/)
  }
  await box.wipe()
  t.equal((await viewer.read('/api/runs/a/remote')).status, 'unreachable')
})
