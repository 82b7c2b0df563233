// What a new user does with an install.
import path from 'node:path'
import { cleanEnv } from '../support/cli.js'
import { flowOf } from '../support/project.js'
import { GATE, stepIds } from '../support/remote.js'
import { until, writeFiles } from '../support/run.js'
import { clientOf } from '../support/viewer.js'
import { output } from './programs.js'

const STARTER = ['--envelope', 'app/envelope.json']

const GATED = flowOf(
  `await step('first', () => fs.appendFileSync('ran', 'once'))
   return step('second', (_, { signal }) => gate('open', signal).then(() => 'resumed'))`,
  GATE,
)

/** Loads the libraries that load only when they are used, some from the bundle and some from node_modules. */
const LAZY = `
  import { agent, step } from 'stepbook'
  import { readTable } from 'stepbook/research'
  import { git, repo, skill } from 'stepbook/tools'

  export default async function lazy() {
    const { columns } = await step('table', () => readTable('table.csv'))
    const { system } = await skill('skill')
    await agent('look', { prompt: 'Look.', tools: [repo.search, git.status] })
    return [columns, system.trim()]
  }`
const LAZY_FILES = {
  'flow.ts': LAZY,
  'table.csv': 'a,b\n1,2\n',
  'skill/SKILL.md': '---\nname: brief\n---\nBe brief.\n',
  'script.json': [
    {
      calls: [
        { name: 'repo.search', input: { pattern: 'brief', glob: '*.md' } },
        { name: 'git.status', input: {} },
      ],
    },
    { text: 'Seen.' },
  ],
}
const LAZY_OUTPUT = [['a', 'b'], 'Be brief.']

const EMBEDDING = `
  import * as zod from 'zod'
  import { runFlow, z } from 'stepbook'
  import { listTargets } from 'stepbook/remote'
  import { testFlow } from 'stepbook/testkit'

  const { output } = await runFlow('flow.ts', { envelope: 'envelope.json', id: 'embedded' })
  const { status } = await testFlow('app/flow.ts', { envelope: 'app/envelope.json' })
  const targets = listTargets().map(({ name }) => name)
  console.log(JSON.stringify({ output, status, targets, hasOneZod: z.ZodType === zod.ZodType }))`

/** Takes a `laptop` whose target is named `box`, and the path of the installed command. */
export async function useCommand(t, p, bin) {
  const must = (args) => p.must(args, { bin })

  await must(['init', 'app'])
  t.equal((await must(STARTER)).json, 'There are 6 words.', 'the starter runs')
  await t.resolves(output(['node', '--test', 'app/flow.test.mjs'], p.cwd), 'its test passes')
  t.match((await must(['rehearse', ...STARTER, '--max-seconds', '300'])).stdout, /\nPassed/, 'it rehearses')

  writeFiles(p.cwd, { 'gated.ts': GATED })
  const args = ['gated.ts', '--envelope', 'envelope.json', '--id', 'killed']
  const doomed = p.start(args, { bin })
  const hasBegun = async () => p.has('ran') && stepIds(await p.records('killed')).includes('first')
  await until(async () => doomed.child.exitCode !== null || (await hasBegun()))
  doomed.child.kill('SIGKILL')
  t.equal((await doomed.done).signal, 'SIGKILL', 'a run is killed')
  writeFiles(p.cwd, { open: '' })
  t.same([(await must(['resume'])).json, p.read('ran')], ['resumed', 'once'], 'it resumes, and repeats nothing')

  const server = p.start(['serve', '--port', '0', '--flows', 'app'], { bin })
  await until(() => server.child.exitCode !== null || server.output.stdout.endsWith('\n'))
  const viewer = clientOf(server.output.stdout.trim())
  t.match(await viewer.get('/'), { status: 200, body: /<script/ }, 'the viewer serves its page')
  t.match(await viewer.read('/api/runs/killed'), { status: 'completed' }, 'and the run')
  const [name] = (await viewer.read('/api/flows')).flows
  t.match(JSON.stringify(await viewer.read(`/api/flow?name=${name}`)), /question/, "and a flow's form")
  server.child.kill('SIGTERM')
  await server.done

  const envelope = { ...JSON.parse(p.read('envelope.json')), model: 'scripted:script.json' }
  writeFiles(p.cwd, { ...LAZY_FILES, 'envelope.json': { ...envelope, allowed_tools: ['repo.search', 'git.status'] } })
  p.git('add', '--all')
  p.git('commit', '--message', 'Add a flow')
  await p.handOff('away', [], { bin })
  await p.ended('away')
  await must(['remote', 'fetch', 'away'])
  t.same((await must(['resume', 'away'])).json, LAZY_OUTPUT, 'a run goes to another machine, and comes home')
  t.same(await failuresIn(p, 'away'), [], 'its tools worked there')
}

/** Uses the plain modules, on the files that `useCommand` has left. */
export async function embed(t, p) {
  writeFiles(p.cwd, { 'embed.js': EMBEDDING })
  const env = cleanEnv({ HOME: p.home, XDG_CONFIG_HOME: path.join(p.home, '.config') })
  t.same(
    JSON.parse(await output(['node', 'embed.js'], p.cwd, env)),
    { output: LAZY_OUTPUT, status: 'completed', targets: ['box'], hasOneZod: true },
    'a program runs flows, and shares its zod with them',
  )
  t.same(await failuresIn(p, 'embedded'), [], 'its tools work')
}

async function failuresIn(p, id) {
  return (await p.records(id)).filter(({ error }) => error !== undefined)
}
