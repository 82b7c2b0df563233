import path from 'node:path'
import { agent, tool, z } from 'stepbook'
import { repo, skill } from 'stepbook/tools'
import t from 'tap'
import { cli } from '../support/cli.js'
import { harness, ROOMY, scratch } from '../support/run.js'

const lookUp = tool({ name: 'look.up', description: 'Look up.', input: z.object({}), run: () => 'found' })

/** Returns a skill's instructions, the names of its tools and the run's warnings, or else its error. */
async function load(t, text, options, name = 'SKILL.md') {
  const run = harness(t, { files: { [name]: text } })
  const { output, error } = await run.run(async () => {
    const { system, tools } = await skill(run.workspace, options)
    return { system, tools: tools.map((each) => each.name) }
  })
  return error ?? { ...output, warnings: await run.warnings() }
}

t.test("a skill is an agent's instructions and tools", async (t) => {
  const run = harness(t, {
    files: { 'review/SKILL.md': '---\nname: review\ntools: [repo.read, look.up]\n---\nReview {{ language }} code.\n' },
    envelope: { allowed_tools: ['repo.read', 'look.up'] },
    turns: [{ calls: [{ name: 'look.up' }] }, { text: 'Fine.' }],
  })
  const options = { variables: { language: 'Go' }, tools: [lookUp] }
  await run.run(async () =>
    agent('review', { ...(await skill(path.join(run.workspace, 'review'), options)), prompt: 'Go.' }),
  )
  t.match((await run.step('review')).input, { system: /^Review Go code\.$/, tools: ['repo.read', 'look.up'] })
  t.equal((await run.step('review/look.up')).output, 'found')
})

t.test('a skill file loads in the formats that editors and other tools write', async (t) => {
  const windows = Buffer.from('\uFEFF---\r\nallowed-tools: repo.read, git.diff\r\n---\r\nOne\r\n---\r\nTwo', 'utf16le')
  t.same(await load(t, windows, {}, 'skill.md'), {
    system: 'One\n---\nTwo',
    tools: ['repo.read', 'git.diff'],
    warnings: [],
  })
  t.same(await load(t, 'Plain.', { tools: [repo.list] }), { system: 'Plain.', tools: ['repo.list'], warnings: [] })
  const pasted = '---\ntools: [repo.read]\n---\n{{ a }}'.replaceAll(' ', '\u00A0')
  t.same(await load(t, pasted, { variables: { a: 'A' } }), { system: 'A', tools: ['repo.read'], warnings: [] })
  t.same(await load(t, '---\n---\nBare.'), { system: 'Bare.', tools: [], warnings: [] })
  t.same((await load(t, '---\nmodel: large\n---\nText')).warnings, ['skill_key_ignored'])
})

t.test('variable values are inserted literally, and braces can be escaped', async (t) => {
  const { system } = await load(t, '{{a}} {{n}} \\{{a}} {"x":{"y":1}}', { variables: { a: '$& {{n}}', n: 0 } })
  t.equal(system, '$& {{n}} 0 {{a}} {"x":{"y":1}}')
})

t.test('a mistake is an error that names the file and the fix', async (t) => {
  const mistakes = {
    'Use {{constructor}} and {{b}}.': '{{constructor}}, {{b}} has no value',
    'Use {{année}}.': '{{année}} has no value',
    '': 'no instructions',
    '---\nname: a\nText': 'never ends',
    '---\nname: a\nname: b\n---\nText': 'line 3',
    '---\njust words\n---\nText': 'key: value',
    '---\ntools: 3\n---\nText': 'list of names',
    '---\ntools: [repo.raed]\n---\nText': 'Did you mean "repo.read"?',
  }
  for (const [text, message] of Object.entries(mistakes)) t.match(await load(t, text), { code: 'bad_skill', message })
  t.match(await load(t, '', {}, 'README.md'), { message: 'there is no SKILL.md here' })
})

t.test('its folder is relative to the flow, wherever the command is run', async (t) => {
  const folder = scratch(t, {
    'envelope.json': ROOMY,
    'greet/SKILL.md': 'Hello.',
    'flow.ts': `import { skill } from 'stepbook/tools'\nexport default () => skill('greet')`,
  })
  t.equal((await cli(['--envelope', path.join(folder, 'envelope.json')], { cwd: scratch(t) })).json.system, 'Hello.')
})
