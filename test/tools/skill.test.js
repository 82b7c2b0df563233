import fs from 'node:fs'
import path from 'node:path'
import { agent, generate, step, tool, z } from 'stepbook'
import { repo, shell, skill } from 'stepbook/tools'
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

t.test('a front matter value that is not YAML is read as text', async (t) => {
  const entries = [
    'description: Sorts rows. Use when: they are out of order',
    "description: It's for tables\n  Triggers: sort, order",
    'description: "Sort" or "order"',
    'description: `sort` for tables',
    'description: *.csv',
    'description: @rows',
    'argument-hint: [table] [column]',
    'metadata:\n  a: 1\nargument-hint: [table] | --all',
  ]
  for (const entry of entries) {
    const loaded = await load(t, `---\nname: sort\n${entry}\ntools:\n  - repo.read\n---\nSort.`)
    t.same(loaded, { system: 'Sort.', tools: ['repo.read'], warnings: [] }, entry)
  }
  t.match(await load(t, '---\nname: a: b\n  c\nname: d\n---\nSort.'), { code: 'bad_skill', message: 'line 4' })
})

t.test("another host's tool names are mapped, and never to a tool that allows more", async (t) => {
  const withTools = async (names, tools) => {
    const loaded = await load(t, `---\nallowed-tools: ${names}\n---\nGo.`, { tools })
    return [loaded.tools, loaded.warnings]
  }
  const dropped = ['skill_tool_dropped']
  t.same(await withTools('[Read, Glob, LS, Bash]'), [['repo.read', 'repo.list', 'shell.exec'], []])
  t.same(await withTools('Grep Bash(git log:*), Task, Write(docs/*.md)'), [['repo.search'], dropped])
  t.same(await withTools('Bash(echo $(date) Write, a.sh Edit)'), [[], dropped])
  t.same(await withTools('Read, Bash(make: *)'), [['repo.read'], dropped])
  t.same(await withTools('mcp__look__up', [lookUp]), [['look.up'], []])
  t.same(await withTools('Bash(make:*)', [shell.exec]), [['shell.exec'], dropped])
  t.same(await withTools('repo.read', [lookUp]), [['repo.read'], []])
})

t.test("another template language's braces stay in code and after a dollar sign", async (t) => {
  const kept = [
    'On ${{ matrix.os }}.',
    'Write `{{ title }}`.',
    '```yaml\ntag: {{major}}\n```',
    '````\n```\n{{a}}\n````',
    '~~~\n{{a}}',
  ]
  for (const text of kept) t.same(await load(t, text), { system: text, tools: [], warnings: ['skill_braces_kept'] })
  t.match(await load(t, '${{price}} `{{price}}`', { variables: { price: 5 } }), { system: '$5 `5`' })
  t.match(await load(t, '```\ncode\n```\n`a` {{b}} `c`'), { code: 'bad_skill', message: '{{b}} has no value' })
  t.match(await load(t, '`{{a}}`', { variables: { a: undefined } }), { code: 'bad_skill' })
})

const WITH_FILES = { 'sort/SKILL.md': 'Follow rules.md.', 'sort/rules.md': 'By date.' }

t.test("the model is told where a skill's own files are, and can read them there", async (t) => {
  const run = harness(t, { files: { ...WITH_FILES, 'sort/SKILL.md': 'Read ${CLAUDE_SKILL_DIR}/a and {baseDir}/b.' } })
  const folder = path.join(run.workspace, 'sort')
  const { output } = await run.run(async () => {
    const lines = (await skill(folder)).system.split('\n')
    return [lines[0], await repo.read.run({ path: path.join(lines.at(-1), 'rules.md') })]
  })
  t.match(output, [`Read ${folder}/a and ${folder}/b.`, 'By date.'])
  t.same(await run.warnings(), [])

  const outside = harness(t)
  await outside.run(() => skill(folder))
  t.same(await outside.warnings(), ['skill_outside_workspace'])
})

t.test('a run resumes with the instructions that it began with, whether or not they name the folder', async (t) => {
  const uses = {
    agent: (options) => agent('work', { ...options, prompt: 'Go.' }),
    generate: ({ system }) => generate('work', { prompt: `${system}\nGo.` }),
  }
  for (const [name, use] of Object.entries(uses)) {
    for (const isBare of [true, false]) {
      const run = harness(t, { files: WITH_FILES, turns: [{ text: 'Sorted.' }] })
      const load = () => skill(path.join(run.workspace, 'sort'))
      const flow = (options) => async () => {
        const given = await options()
        await use(given)
        return step('after', () => given.system === 'Follow rules.md.')
      }
      await run.run(flow(isBare ? () => ({ system: 'Follow rules.md.', tools: [] }) : load))
      await run.crashAfter(({ type, id }) => type === 'step' && id === 'work')
      t.match(await run.resume(flow(load)), { status: 'completed', output: isBare }, name)
    }
  }
})

t.test('a run whose skill has files resumes after its project has moved', async (t) => {
  const root = scratch(t, {
    'old/envelope.json': ROOMY,
    'old/script.json': [{ text: 'Sorted.' }],
    'old/sort/SKILL.md': 'Follow rules.md.',
    'old/sort/rules.md': 'By date.',
    'old/flow.ts': `import fs from 'node:fs'
      import { agent } from 'stepbook'
      import { skill } from 'stepbook/tools'
      export default async () => {
        const answer = await agent('work', { ...(await skill('sort')), prompt: 'Go.' })
        return answer + fs.readFileSync('late', 'utf8')
      }`,
  })
  const [before, after] = ['old', 'new'].map((name) => path.join(root, name))
  await cli(['--envelope', 'envelope.json', '--model', 'scripted:script.json'], { cwd: before })
  fs.renameSync(before, after)
  fs.writeFileSync(path.join(after, 'late'), '!')
  t.equal((await cli(['resume'], { cwd: after })).json, 'Sorted.!')
})
