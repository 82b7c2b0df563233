// Flows in projects as people have them.
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { flowDigest } from '#lib/run/index.js'
import { CHECKOUT } from '../support/cli.js'
import { modelServer } from '../support/model-server.js'
import { needs } from '../support/programs.js'
import { project } from '../support/project.js'
import { writeFiles } from '../support/run.js'

t.jobs = 2

function withPackages(t, files, ...packages) {
  const p = project(t, files)
  fs.mkdirSync(path.join(p.cwd, 'node_modules'), { recursive: true })
  for (const name of packages)
    fs.symlinkSync(path.join(CHECKOUT, 'node_modules', name), path.join(p.cwd, 'node_modules', name))
  return p
}

const LOADS = {
  'aliases through extends, a baseUrl, and imports in package.json': [
    `import { a } from '@/a'\nimport { b } from '~b'\nimport { c } from 'src/c.js'\nimport { d } from '#d'\nexport default () => [a, b, c, d]`,
    {
      'tsconfig.json': { extends: './config/base.json' },
      'config/base.json':
        '{ // shared\n"compilerOptions": { "baseUrl": "..", "paths": { "@/*": ["gone/*", "src/*"], "~b": ["src/b"], } } }',
      'package.json': { imports: { '#d': './src/d.js' } },
      'src/a.ts': 'export const a: number = 1',
      'src/b/index.ts': 'export const b = 2',
      'src/c.ts': 'export const c = 3',
      'src/d.ts': 'export const d = 4',
    },
    [1, 2, 3, 4],
  ],
  'an alias that has the name of a package, and one that only gives a package its types': [
    `import { h } from 'preact'\nimport { sum } from 'lodash'\nexport default () => [h, sum([1, 2])]`,
    {
      'tsconfig.json': { compilerOptions: { paths: { preact: ['./src'], lodash: ['./types/lodash.d.ts'] } } },
      'src/index.ts': `export const h = 'the source'`,
      'types/lodash.d.ts': 'export declare function sum(list: number[]): number',
    },
    ['the source', 3],
  ],
  'a tsconfig.json that extends what is not installed': [
    `import sum from 'lodash/sum'\nexport default () => sum([1, 2])`,
    { 'tsconfig.json': { extends: '@absent/tsconfig' } },
    3,
  ],
  'a baseUrl that has files with the names of packages': [
    `import { sum } from 'lodash'\nexport default () => sum([1, 2])`,
    { 'tsconfig.json': { compilerOptions: { baseUrl: '.' } }, 'lodash.ts': `export * from 'lodash'` },
    3,
  ],
  'members of a CommonJS package or a JSON file that is imported whole': [
    `import * as _ from 'lodash'\nimport * as data from './data.json'\nexport default () => _.sum(data.list)`,
    { 'data.json': { list: [1, 2] } },
    3,
  ],
  "CommonJS's names where they are declared over lines, tested for, or mentioned in a comment": [
    `import {\n  __dirname,\n} from './own'\nimport { kind } from './either'
    // There is no module to import, so import it with require.
    const _ = require('lodash')\nconst first = 1,\n  __filename = 'mine'
    export default () => [__dirname, __filename, kind, _.sum([first])]`,
    {
      'own.ts': `export const other = 1,\n  __dirname = 'own'`,
      'either.js': `export const kind = typeof require !== 'undefined' && require.main === module ? 'cjs' : 'esm'`,
    },
    ['own', 'mine', 'esm', 1],
  ],
  'values that stay live through a barrel that names an alias or an import of package.json': [
    `import { count, bump, Id, again } from './index'\nexport default (_: Id) => (bump(), [count, again])`,
    {
      'tsconfig.json': { compilerOptions: { paths: { '@/*': ['./*'] } } },
      'package.json': { imports: { '#counter': './counter.js' } },
      'index.ts': `export { count, bump, Id } from './aliased'\nexport { count as again } from './imported'`,
      'aliased.ts': `export * from '@/counter'`,
      'imported.ts': `export * from '#counter'`,
      'counter.ts': 'export type Id = 1\nexport let count = 0\nexport const bump = () => count++',
    },
    [1, 1],
  ],
  'a package that ships its TypeScript source': [
    `import { a } from 'source'\nexport default () => a`,
    {
      'node_modules/source/package.json': { exports: './index.ts' },
      'node_modules/source/index.ts': `export { a } from './a'`,
      'node_modules/source/a.ts': 'export const a: number = 1',
    },
    1,
  ],
  'text that only looks like a decorator or a namespace': [
    '#!/usr/bin/env node\nnamespace Types { export type Id = string }\nconst code = await `\n@dataclass`\n' +
      'export default () => [code.trim(), typeof import.meta.url]',
    {},
    ['@dataclass', 'string'],
  ],
  'JSON, with and without an attribute': [
    `import all, { name } from './data.json'\nimport again from './other.json' with { type: 'json' }\nimport bare from './other'
    export default async () => [all.name, name, again === bare, (await import('./data.json')).default === all]`,
    { 'data.json': { name: 'x' }, 'other.json': [1] },
    ['x', 'x', true, true],
  ],
  'names and subpaths of a CommonJS package': [
    `import _, { chunk, /* get, */ sum as total } from 'lodash'\nimport get from 'lodash/get'\nimport { max } from './again'
    export default () => [chunk([1, 2], 1), total([1, 2]), get({ a: 3 }, 'a'), _.max === max]`,
    { 'again.js': `export { max } from 'lodash'` },
    [[[1], [2]], 3, 3, true],
  ],
  '__dirname, __filename and require, unless it declares its own': [
    `import path from 'node:path'\nimport { own } from './lib/own'
    export default () => [__dirname === import.meta.dirname, path.basename(__filename), require('./data.json'), own]`,
    { 'data.json': [1], 'lib/own.ts': `const __dirname = 'mine'\nexport const own = __dirname` },
    [true, 'flow.ts', [1], 'mine'],
  ],
  'a .tsx helper, compiled as its tsconfig.json says': [
    `import { card } from './ui/card'\nimport { old } from './old/old.js'\nexport default () => [card.type, card.props.children, old]`,
    {
      'tsconfig.json': { compilerOptions: { jsx: 'react-jsx', jsxImportSource: 'preact' } },
      'ui/card.tsx': `const name: string = 'x'\nexport const card = <b>{name}</b>`,
      'old/tsconfig.json': { compilerOptions: { jsx: 'react', jsxFactory: 'h' } },
      'old/old.tsx': `const h = (tag: string) => tag\nexport const old = <i />`,
    },
    ['b', 'x', 'i'],
  ],
  'types that are exported again without "type", beside values that stay live': [
    `import { count, bump, Options, Tool } from './index'\nimport * as all from './counter'
    export default (_: Options | Tool) => (bump(), [count, Object.keys(all)])`,
    {
      'index.ts': `import { Id } from './counter'\nexport { Id }\nexport { Options, count, bump } from './inner'\nexport { Tool } from 'stepbook'`,
      'inner.ts': `export * from './counter'`,
      'counter.ts':
        'export interface Options {}\nexport type Id = 1\nexport let count = 0\nexport const bump = () => count++',
    },
    [1, ['bump', 'count']],
  ],
  'CommonJS that has a line of Python in a string, and a .cts file': [
    `import script from './python.js'\nimport { typed } from './typed.cjs'\nexport default () => [script.text.trim(), typed]`,
    {
      'python.js': 'exports.text = `\nimport os\n`',
      'typed.cts': `import path from 'node:path'\nexport const typed: string = path.extname(__filename)`,
    },
    ['import os', '.cts'],
  ],
  'a module that mentions module.exports, in a CommonJS package': [
    `import { text } from './note.js'\nexport default () => text`,
    { 'package.json': { type: 'commonjs' }, 'note.js': `export const text = 'module.exports'` },
    'module.exports',
  ],
}

for (const [what, [flow, files, output]] of Object.entries(LOADS)) {
  t.test(`a flow loads with ${what}`, async (t) => {
    const { stdout, stderr } = await withPackages(t, { 'flow.ts': flow, ...files }, 'lodash', 'preact').run(['-q'])
    t.strictSame([stderr, stdout && JSON.parse(stdout)], ['', output])
  })
}

t.test('stack traces stay exact, and what is really missing is still an error', async (t) => {
  const files = {
    'tsconfig.json': { compilerOptions: { paths: { '@/*': ['./*'] } } },
    'boom.ts': `export const boom = () => { throw new Error(__filename) }`,
    'flow.ts': `import { sum } from 'lodash'\nimport { boom } from '@/boom'\nexport default () => sum([boom()])`,
    'name.ts': `import { bom } from '@/boom'\nexport default () => bom()`,
    'file.ts': `import { boom } from '@/bom'\nexport default () => boom()`,
  }
  const p = withPackages(t, files, 'lodash')
  t.match((await p.run()).stderr, /boom\.ts:1:35\)\n.*flow\.ts:3:27/)
  t.match(await p.run(['name.ts']), { code: 2, stderr: /does not provide an export named 'bom'/ })
  t.match(await p.run(['file.ts']), { code: 2, stderr: /Cannot find .*@\/bom/ })

  const broken = project(t, { ...files, 'tsconfig.json': { extends: '@absent/tsconfig' } })
  t.match(await broken.run(['name.ts']), { code: 2, stderr: /@\/boom[^]*tsconfig\.json cannot be read.*@absent/ })

  const before = flowDigest(path.join(p.cwd, 'flow.ts'))
  writeFiles(p.cwd, { 'boom.ts': 'export const boom = () => 1' })
  t.not(flowDigest(path.join(p.cwd, 'flow.ts')), before, "a sweep sees an edit to an alias's file")
})

t.test(
  "syntax that Node lacks is compiled by the project's esbuild, or else the error says to install that",
  async (t) => {
    const files = {
      'old/tsconfig.json': { compilerOptions: { experimentalDecorators: true } },
      'old/model.ts': `export const seen: string[] = []\nconst column = (_: object, key: string) => void seen.push(key)
      export class Row { @column id = 1 }
      export class Service { constructor(@(() => {}) private row = 1) {} }`,
      'names.ts': `export namespace Names {\n  export const first = 'Ada'\n}`,
      'fields.ts': 'export class Lens {\n  get: unknown\n  set: unknown\n  constructor() {}\n}',
      'flow.ts': `import { seen } from './old/model'\nimport { Names } from './names'\nimport { Lens } from './fields'
      function dispose() { using _ = { [Symbol.dispose]: () => void seen.push('closed') } }
      export default () => (dispose(), [seen, Names.first, Object.keys(new Lens())])`,
      'throws.ts': `const same = (method: unknown) => method\nclass A {\n  @same\n  go() { throw new Error(__filename) }\n}
      export default () => new A().go()`,
    }
    const p = withPackages(t, files, 'esbuild')
    const { stdout, stderr } = await p.run(['-q'])
    t.strictSame([stderr, stdout && JSON.parse(stdout)], ['', [['id', 'closed'], 'Ada', ['get', 'set']]])
    t.match((await p.run(['throws.ts'])).stderr, /throws\.ts:4:16/)
    t.match(await project(t, files).run(['throws.ts']), {
      code: 2,
      stderr: /throws\.ts: .*npm install --save-dev esbuild/,
    })
  },
)

t.test('a key in .env is used if the flow or a flag loads it, and is otherwise only pointed to', async (t) => {
  const server = await modelServer(t, { protocol: 'anthropic', reply: () => ({ text: 'Hi.' }) })
  const flow = `import { agent, ask } from 'stepbook'\nexport default () => ask('go', 'Go?').then(() => agent('a', { prompt: 'Go.' }))`
  const env = Object.entries(server.env)
    .map((pair) => pair.join('='))
    .join('\n')
  const p = project(t, { '.env': env, 'flow.ts': flow, 'loads.ts': `process.loadEnvFile()\n${flow}` })
  const model = ['--model', server.model, '--base-url', server.url]
  t.match(await p.run(model), { code: 2, stderr: /needs a key[^]*--env-file \.env/ })
  for (const [args, again] of [
    [['loads.ts'], []],
    [
      ['--env-file', '.env'],
      ['--env-file', '.env'],
    ],
  ]) {
    t.match(await p.run([...args, ...model]), { code: 4 })
    t.equal((await p.cli(['resume', '--answer', 'go=yes', ...again])).json, 'Hi.')
  }
  const { code, stderr } = await p.run(['--env-file', 'absent.env', ...model])
  t.match([code !== 0, stderr], [true, /absent\.env/])
})

t.test('every example and application is a template that passes the check', async (t) => {
  const p = withPackages(t, {}, 'mnist')
  const { stderr } = await p.cli(['init', '--template', 'none'])
  const templates = /Choose from: (.*)\./.exec(stderr)[1].split(', ')
  t.ok(['coding-agent', 'python-repo', 'starter', 'support-desk'].every((name) => templates.includes(name)))
  for (const name of templates)
    t.match(await p.cli(['init', name, '--template', name]), { code: 0, stdout: /run .*--envelope/ })
  t.match(await p.cli(['check', ...templates]), { code: 0 })
  t.match(await p.cli(['--envelope', 'fix-failing-test/envelope.json']), { code: 0 })
})

t.test(
  'the coding agent edits the current repository until its check passes, under a dollar cap',
  needs('bwrap'),
  async (t) => {
    const write = (content) => ({ calls: [{ name: 'repo_write', input: { path: 'answer.txt', content } }] })
    const server = await modelServer(t, {
      protocol: 'anthropic',
      reply: [write('41'), { text: 'Done.' }, write('42'), { text: 'Fixed.' }],
    })
    const p = project(t)
    await p.cli(['init', 'agent', '--template', 'coding-agent'])
    const args = [
      '--envelope',
      'agent/envelope.json',
      '--base-url',
      server.url,
      '--set',
      'task=Answer.',
      '--set',
      'check=grep 42 answer.txt',
    ]
    t.match(await p.cli(args, { env: server.env }), { json: 'Fixed.', stderr: /\$0\.\d+\/\$5\.00/ })
    t.match(server.requests[2].messages.at(-1).text, /"grep 42 answer.txt" fails/)
  },
)
