import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { repo } from 'stepbook/tools'
import t from 'tap'
import { cli } from '../support/cli.js'
import { ROOMY, scratch } from '../support/run.js'
import { setEnv, toolRun } from '../support/tools.js'

const codesOf = (results) => results.map((result) => result.split(':')[0])

t.test('a long file is read in pages that say how to continue, and together contain all of it', async (t) => {
  const lines = Array.from({ length: 3000 }, (_, index) => `line ${index + 1}`)
  const read = (input) =>
    toolRun(t, [[repo.read, { path: 'a', ...input }]], { files: { a: lines.join('\r\n') } }).play()
  const [first] = await read({})
  const [, shown, offset] = /^(.*)\n\[Lines 1 to \d+ of 3000\. For more, call again with offset (\d+)\.\]$/s.exec(first)
  t.ok(first.length < 20_000)
  t.equal(`${shown}\n${await read({ offset: Number(offset) })}`, lines.join('\n'))
  t.match(await read({ offset: 7, limit: 2 }), [/^line 7\nline 8\n\[Lines 7 to 8 /])
})

t.test('what cannot be read as text gets a message that says why', async (t) => {
  const files = { binary: Buffer.from([1, 0, 2]), huge: '', 'folder/a': '', wide: 'x'.repeat(50_000), empty: '' }
  const names = ['binary', 'huge', 'folder', 'pipe', 'missing', 'wide', 'empty']
  const run = toolRun(
    t,
    names.map((name) => [repo.read, { path: name }]),
    { files },
  )
  fs.truncateSync(run.at('huge'), 2 ** 31)
  execFileSync('mkfifo', [run.at('pipe')])
  t.match(await run.play(), [
    'binary is a binary file of 3 bytes',
    'huge has 2147483648 bytes',
    'folder is a folder',
    'pipe is not a regular file',
    'missing does not exist',
    /^x{19000}\n\[This line is cut, of 50000 characters/,
    'The file is empty',
  ])
})

t.test('no tool escapes the workspace through .., an absolute path or a link', async (t) => {
  const outside = scratch(t, { file: 'PLANTED' })
  const paths = [`../${path.basename(outside)}/file`, `${outside}/file`, 'folder-link/file', 'folder-link/new/file']
  const input = { content: 'x', old_text: 'PLANTED', new_text: 'x', pattern: '.' }
  const calls = Object.values(repo).flatMap((tool) =>
    [...paths, ...(tool === repo.delete ? [] : ['file-link', 'dangling'])].map((each) => [
      tool,
      { ...input, path: each },
    ]),
  )
  const run = toolRun(t, [[repo.search, { pattern: 'PLANTED' }], ...calls])
  fs.symlinkSync(outside, run.at('folder-link'))
  fs.symlinkSync(`${outside}/file`, run.at('file-link'))
  fs.symlinkSync(`${outside}/new`, run.at('dangling'))
  const [searched, ...results] = await run.play()
  t.equal(searched, 'No matches.')
  t.same(
    codesOf(results),
    calls.map(() => 'path_refused'),
  )
  t.same([fs.readdirSync(outside), fs.readFileSync(`${outside}/file`, 'utf8')], [['file'], 'PLANTED'])
})

t.test('secrets, .git, the runs folder and hidden paths can be neither seen nor changed', async (t) => {
  const closed = ['.env', 'app/.env.local', 'tls/site.PEM', '.ssh/config', '.git/config', 'labels/y.csv']
  const calls = [...closed, 'alias', '.stepbook/runs/test/journal.ndjson'].flatMap((each) => [
    [repo.read, { path: each }],
    [repo.write, { path: each, content: '' }],
  ])
  const files = Object.fromEntries([...closed, '.env.example'].map((name) => [name, 'PLANTED']))
  const run = toolRun(t, [[repo.list, {}], [repo.search, { pattern: 'PLANTED' }], ...calls], {
    files,
    agentOptions: { sandbox: { hide: ['labels'] } },
  })
  fs.symlinkSync('.env', run.at('alias'))
  const [listed, searched, ...results] = await run.play()
  t.same([listed, searched], ['.env.example\nalias', '.env.example:1:PLANTED'])
  t.same(
    codesOf(results),
    calls.map(() => 'path_refused'),
  )
})

t.test('the envelope, the running flow and read-only paths cannot be changed', async (t) => {
  const calls = ['envelope.json', 'flow.ts', 'tests/a.js'].flatMap((each) => [
    { name: 'repo.write', input: { path: each, content: '' } },
    { name: 'repo.delete', input: { path: each } },
  ])
  const files = {
    'tests/a.js': 'a test',
    'script.json': JSON.stringify([{ calls }, { text: 'Done.' }]),
    'envelope.json': JSON.stringify({
      ...ROOMY,
      allowed_tools: ['repo.write', 'repo.delete'],
      sandbox: { read: ['tests'] },
    }),
    'flow.ts': `import { agent } from 'stepbook'\nimport { repo } from 'stepbook/tools'
      export default () => agent('work', { prompt: 'Go.', tools: [repo.write, repo.delete] })`,
  }
  const cwd = scratch(t, files)
  const { code, stderr } = await cli(['--envelope', 'envelope.json', '--model', 'scripted:script.json'], { cwd })
  t.equal(code, 0)
  t.match(stderr, /governs this run.*is read-only/s)
  for (const [name, content] of Object.entries(files)) t.equal(fs.readFileSync(path.join(cwd, name), 'utf8'), content)
})

t.test('changes keep the mode, line endings, BOM and encoding, and are recorded', async (t) => {
  const utf16 = (text) => Buffer.from(`\uFEFF${text}`, 'utf16le')
  const edit = { old_text: 'a\nb', new_text: '$&\nc' }
  const cases = [
    [repo.edit, edit, '\uFEFFa\r\nb\r\nz\n', '\uFEFF$&\r\nc\r\nz\n'],
    [repo.edit, edit, utf16('a\r\nb'), utf16('$&\r\nc')],
    [repo.edit, edit, Buffer.from('é a\nb', 'latin1'), Buffer.from('é $&\nc', 'latin1')],
    [repo.write, { content: 'x\ny\n' }, '\uFEFFa\r\n', '\uFEFFx\r\ny\r\n'],
    [repo.append, { content: 'b\n' }, 'a\r\n', 'a\r\nb\r\n'],
  ]
  const files = Object.fromEntries(cases.map(([, , before], index) => [index, before]))
  const run = toolRun(
    t,
    cases.map(([tool, input], index) => [tool, { ...input, path: `${index}` }]),
    { files },
  )
  for (const name in files) fs.chmodSync(run.at(name), 0o771)
  await run.play()
  for (const [index, [, , , after]] of cases.entries()) {
    t.same(
      [fs.readFileSync(run.at(`${index}`)), fs.statSync(run.at(`${index}`)).mode & 0o777],
      [Buffer.from(after), 0o771],
    )
  }
  t.same((await run.step('work/repo.append')).wrote, [run.at('4')])
})

t.test('an edit without a unique match changes nothing', async (t) => {
  const edit = (input) => [repo.edit, { path: 'a', new_text: 'y', ...input }]
  const calls = [edit({ old_text: 'x' }), edit({ old_text: 'x  x' }), edit({ old_text: 'x', replace_all: true })]
  const run = toolRun(t, calls, { files: { a: 'x x' } })
  t.match(await run.play(), ['is in a 2 times', 'there with other white space', 'Edited a.'])
  t.equal(run.read('a'), 'y y')
})

t.test('write makes folders, and delete removes a link rather than its file', async (t) => {
  const calls = [
    [repo.write, { path: 'new/deep/a', content: 'a' }],
    ...['link', 'link', 'new'].map((each) => [repo.delete, { path: each }]),
  ]
  const run = toolRun(t, calls)
  fs.symlinkSync('new/deep/a', run.at('link'))
  t.match(await run.play(), ['Wrote', 'Deleted', 'no_such_file', 'not_a_file'])
  t.equal(run.read('new/deep/a'), 'a')
})

t.test('a change interrupted by a crash happens exactly once', async (t) => {
  const cases = [
    [repo.append, { content: 'b' }, 'ab'],
    [repo.edit, { old_text: 'a', new_text: 'aa' }, 'aa'],
    [repo.delete, {}, false],
  ]
  for (const [tool, input, after] of cases) {
    const run = toolRun(t, [[tool, { path: 'file', ...input }]], { files: { file: 'a' } })
    const content = () => fs.existsSync(run.at('file')) && run.read('file')
    const results = await run.play()
    t.same([await run.repeatLastCall(), content()], [results, after], `${tool.name}, cut off after its effect`)
    fs.writeFileSync(run.at('file'), 'a')
    t.same([await run.repeatLastCall(), content()], [results, after], `${tool.name}, cut off before its effect`)
  }
})

t.test('search and list respect .gitignore at every level', async (t) => {
  const names = ['a.js', 'a.log', 'build/b.js', 'node_modules/c.js', 'src/keep.log', 'src/d.ts', 'src/gen.ts']
  const files = {
    ...Object.fromEntries(names.map((name) => [name, 'one\nNeedle'])),
    '.gitignore': '*.log\r\nbuild/\n',
    'src/.gitignore': '!keep.log\n/gen.ts',
  }
  const calls = [
    [repo.search, { pattern: '(?i)^needle$' }],
    [repo.search, { pattern: 'one', glob: '*.{ts,md}' }],
    [repo.list, { path: 'src' }],
    [repo.list, { path: 'build' }],
  ]
  t.same(await toolRun(t, calls, { files }).play(), [
    'a.js:2:Needle\nsrc/d.ts:2:Needle\nsrc/keep.log:2:Needle',
    'src/d.ts:1:one',
    'src/.gitignore\nsrc/d.ts\nsrc/keep.log',
    'build/b.js',
  ])
})

t.test("a workspace in a repository takes that repository's rules, unless they ignore the workspace", async (t) => {
  const files = {
    '.git/HEAD': '',
    '.gitignore': '*.log\nscratch/',
    'app/a.js': '',
    'app/a.log': '',
    'scratch/copy/a.js': '',
  }
  const list = (workspace) => toolRun(t, [[repo.list, {}]], { files, agentOptions: { workspace } }).play()
  t.same([await list('app'), await list('scratch/copy')], [['a.js'], ['a.js']])
})

t.test('a bad pattern is an error, and cannot hang the search', async (t) => {
  const calls = ['(', '^(a+)+$'].map((pattern) => [repo.search, { pattern }])
  t.same(codesOf(await toolRun(t, calls, { files: { a: `${'a'.repeat(100)}!` } }).play()), [
    'bad_pattern',
    'slow_pattern',
  ])
})

t.test(
  'a path outside the workspace, or a glob that leaves no file, gets advice that a small model can follow',
  async (t) => {
    const calls = [{ path: '/home/user/project' }, { glob: 'src' }].map((input) => [
      repo.search,
      { pattern: 'x', ...input },
    ])
    t.match(await toolRun(t, calls, { files: { a: 'x' } }).play(), [/Use a relative path/, /Leave out path and glob/])
  },
)

t.test('a search cannot reveal a masked secret', async (t) => {
  setEnv(t, { API_TOKEN: 'abcdefgh12345678' })
  t.same(await toolRun(t, [[repo.search, { pattern: 'abcd' }]], { files: { a: 'abcdefgh12345678' } }).play(), [
    'No matches.',
  ])
})

t.test('a long search or list is truncated to a page, with instructions to get the rest', async (t) => {
  const files = Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`many/${'n'.repeat(100)}${index}`, 'x']))
  const results = await toolRun(
    t,
    [
      [repo.search, { pattern: 'x' }],
      [repo.list, {}],
      [repo.list, { path: 'many' }],
    ],
    { files },
  ).play()
  t.match(results, [
    /Narrow the pattern, path or glob\.\]$/,
    /List a folder.*\nmany\/$/,
    /call again with offset \d+\.\]$/,
  ])
  t.ok(results.every(({ length }) => length < 20_000))
})

t.test('a masked value is not overwritten with its mask', async (t) => {
  setEnv(t, { SITE_TOKEN: 'planted-value' })
  const line = 'token=[masked SITE_TOKEN]\n'
  const calls = [
    [repo.write, { path: 'conf', content: `${line}debug=1\n` }],
    [repo.edit, { path: 'conf', old_text: line, new_text: '' }],
    [repo.edit, { path: 'conf', old_text: 'token=', new_text: 'key=' }],
  ]
  const run = toolRun(t, calls, { files: { conf: 'token=planted-value\n' } })
  t.same(codesOf(await run.play()), ['masked_text', 'masked_text', 'Edited conf.'])
  t.equal(run.read('conf'), 'key=planted-value\n')
})

t.test('an invalid path for a new file creates nothing', async (t) => {
  const calls = ['folder/', 'file/under', '~/notes'].map((path) => [repo.write, { path, content: '' }])
  const run = toolRun(t, calls, { files: { file: '' } })
  t.same(codesOf(await run.play()), ['not_a_file', 'bad_path', 'path_refused'])
  t.same(fs.readdirSync(run.workspace).sort(), ['.stepbook', 'file'])
})

t.test('a pattern can name a Unicode class', async (t) => {
  const run = toolRun(t, [[repo.search, { pattern: '^\\p{Lu}' }]], { files: { a: 'école\nÉcole\n' } })
  t.same(await run.play(), ['a:2:École'])
})

t.test("an edit that misses by typography or white space is shown the file's own lines", async (t) => {
  setEnv(t, { SITE_TOKEN: 'planted-value' })
  const cases = [
    ['say(“it’s”)', `say("it's")`],
    ['if (a) {  \n\tb()', 'if (a) {\n  b()'],
    ['1–2 and so on…', '1-2 and so on...'],
    ['cafe\u0301', 'caf\u00E9'],
    ['10\u00A0km\u200B\rend', '10 km\nend'],
  ]
  const files = Object.fromEntries(cases.map(([real], index) => [index, `first\r\n\r\n${real}\r\nlast\r\n`]))
  const calls = [...cases.map(([, typed]) => typed), "'a' =", 'absent'].map((old_text, index) => [
    repo.edit,
    { path: `${index}`, old_text, new_text: '' },
  ])
  const run = toolRun(t, calls, { files: { ...files, 5: '"a" = planted-value', 6: 'other' } })
  const results = await run.play()
  t.same(new Set(codesOf(results)), new Set(['no_match']))
  for (const [index, [real]] of cases.entries()) t.match(results[index], `line 3, the file has:\n${real}\n[`)
  t.match(results.slice(4), ['U+00A0, U+200B, U+000D', '"a" = [masked SITE_TOKEN]', 'Read the file'])
  t.same(Object.keys(files).map(run.read), Object.values(files))
})

// In GBK, b0a1 is a character, and so is 955c, whose second byte is a backslash in ASCII.
const GBK = Buffer.from('// \xB0\xA1\x95\x5Cn\nunit = "C"\n', 'latin1')

t.test('read and search say that a file is not UTF-8, and guess no encoding', async (t) => {
  const calls = [
    [repo.read, { path: 'a.c' }],
    [repo.read, { path: 'b.c' }],
    [repo.search, { pattern: '啊' }],
  ]
  t.match(await toolRun(t, calls, { files: { 'a.c': GBK, 'b.c': 'é' } }).play(), [
    /^\[This file is not UTF-8.*\n\/\/ \uFFFD+\\n\nunit = "C"$/,
    /^é$/,
    /^No matches.\n\[Not UTF-8.*: a.c\]$/,
  ])
})

t.test('a change that could corrupt a file that is not UTF-8 is refused, and any other keeps its bytes', async (t) => {
  const refused = [
    [repo.edit, { old_text: '"C"', new_text: '"°C"' }],
    [repo.edit, { old_text: '°', new_text: '' }],
    [repo.edit, { old_text: '\\n', new_text: '' }],
    [repo.append, { content: 'é' }],
    [repo.write, { content: '// \uFFFD' }],
  ]
  const calls = [...refused, [repo.edit, { old_text: '"C"', new_text: '"K"' }], [repo.append, { content: 'end' }]]
  const run = toolRun(
    t,
    calls.map(([tool, input]) => [tool, { path: 'a.c', ...input }]),
    { files: { 'a.c': GBK } },
  )
  t.same(codesOf(await run.play()), [...refused.map(() => 'bad_encoding'), 'Edited a.c.', 'Appended to a.c.'])
  t.equal(fs.readFileSync(run.at('a.c'), 'latin1'), `${GBK.toString('latin1').replace('"C"', '"K"')}end`)
})

t.test('a password that is an ordinary word is masked, but not inside other words', async (t) => {
  setEnv(t, { POSTGRES_PASSWORD: 'postgres' })
  const source = "import 'node-postgres'\ndialect = 'postgresql'"
  const run = toolRun(t, [[repo.read, { path: 'a' }]], { files: { a: `${source}\npassword = 'postgres'` } })
  t.same(await run.play(), [`${source}\npassword = '[masked POSTGRES_PASSWORD]'`])
})

t.test('the file tools can use the secret-like files that the envelope shows, and no others', async (t) => {
  const files = { '.npmrc': 'a', 'certs/a.pem': 'a', 'certs/b.pem': 'a', 'app/.npmrc': 'a' }
  const run = toolRun(t, [[repo.list, {}], ...Object.keys(files).map((path) => [repo.read, { path }])], { files })
  const sandbox = { show: ['.npmrc', 'certs'].map(run.at), hide: [run.at('certs/b.pem')] }
  const results = await run.play({ envelope: { ...ROOMY, allowed_tools: ['repo.list', 'repo.read'], sandbox } })
  t.same(codesOf(results), ['.npmrc\ncerts/a.pem', 'a', 'a', 'path_refused', 'path_refused'])
})
