// An interrupted call's reservation counts against the caps, and is shown separately from reported spend.
import t from 'tap'
import { modelServer } from '../support/model-server.js'
import { flowOf, project } from '../support/project.js'
import { until } from '../support/run.js'

t.test(
  'calls that a crash or a broken stream cut off are marked in the journal, and wherever spend is shown',
  async (t) => {
    const reply = [
      { text: 'Hal', hang: true },
      { text: 'Hal', cut: true },
      { text: 'Whole', usage: { input: 11, output: 7 } },
    ]
    const server = await modelServer(t, { protocol: 'anthropic', reply })
    const p = project(t, {
      'flow.ts': flowOf(
        `return agent('a', { prompt: 'go', maxOutputTokens: 500, retries: { count: 1, delaySeconds: 0 } })`,
      ),
    })
    const first = p.start(
      ['--envelope', 'envelope.json', '--id', 'r', '--model', server.model, '--base-url', server.url],
      { env: server.env },
    )
    await until(() => server.requests.length > 0)
    first.child.kill('SIGKILL')
    await first.done
    t.match((await p.cli(['ls'])).stdout, /1 round, unconfirmed \d+ in, 500 out/)

    const { stderr } = await p.cli(['resume'], { env: server.env })
    t.match(await p.records('resume'), [{ cut_off: ['a/model'] }])
    t.match(await p.records('attempt'), [{ spend: { output_tokens: 500, unconfirmed: { output_tokens: 500 } } }])
    t.notOk((await p.records('step')).some(({ spend }) => spend.unconfirmed))
    t.match(await p.records('end'), [
      { spend: { rounds: 3, output_tokens: 1007, unconfirmed: { rounds: 2, output_tokens: 1000 } } },
    ])

    const total =
      /output 1,007\/.*of which unconfirmed: \d+ in, 1,000 out, \$[\d.]+, reserved for 2 calls that were cut off/
    const apart = /11 in, 7 out, \$[\d.]+ \+ unconfirmed \d+ in, 1,000 out/
    t.match(stderr, total)
    t.match((await p.cli(['show'])).stdout, total)
    for (const args of [['show'], ['ls'], ['logs']]) t.match((await p.cli(args)).stdout, apart, args[0])
    t.match((await p.cli(['diff', 'r', 'r'])).stdout, /of which unconfirmed/)
    t.match(
      (await p.cli(['show', '--otlp'])).stdout,
      /"gen_ai.usage.output_tokens","value":{"intValue":"?7"?}.*"stepbook.unconfirmed.output_tokens"/,
    )
  },
)
