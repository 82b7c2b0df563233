// On Node 20 the command imports a self-contained flow from memory, and any other through module hooks.
import fs from 'node:fs'
import module from 'node:module'
import path from 'node:path'
import { pathToFileURL } from 'node:url'
import t from 'tap'
import { load, resolve } from '#lib/run/loader/module-hooks.js'
import { project } from '../support/project.js'
import { scratch, writeFiles } from '../support/run.js'

t.jobs = 2

/** Later versions run hooks on the main thread, and always use them. */
const SKIPS_HOOKS = !('registerHooks' in module)
/** A flow's last line, which tells stderr where V8 got the flow from. */
const TELL_ORIGIN = `{ const { prepareStackTrace: usual } = Error; Error.prepareStackTrace = (_, [site]) => site.getFileName(); console.error('origin', new Error().stack.slice(0, 5)); Error.prepareStackTrace = usual }`
const isFromMemory = ({ stderr }) => stderr.includes('origin data:')

async function run(t, source, files = {}, name = 'flow.ts') {
  const p = project(t, { [name]: `${source}\n${TELL_ORIGIN}\n`, ...files })
  return Object.assign(await p.run([name]), { cwd: fs.realpathSync(p.cwd) })
}

for (const [way, extra, fromMemory] of [
  ['from memory', '', SKIPS_HOOKS],
  ['through the hooks', '\nvoid import.meta.url', false],
]) {
  t.test(`${way}, a flow is an ES module that shares the running copy`, async (t) => {
    const result = await run(
      t,
      `#!/usr/bin/env node
      /* import { no } from './comment' */
      // import { no } from './comment'
      import type { Missing } from './types'
      import {
        step,
        z,
      } from "stepbook";
      import * as tools from 'stepbook/tools'
      import { setTimeout as wait } from 'node:timers/promises'
      const late: Missing = await wait(1, 'né')
      const self = this
      export const input = z.object({ n: z.number().default(2) })
      export default ({ n }) => step('a', () => [late, n, typeof self, typeof require, typeof tools.mcp, typeof z.locales.de])${extra}`,
    )
    t.same(result.json, ['né', 2, 'undefined', 'undefined', 'function', 'function'])
    t.equal(isFromMemory(result), fromMemory)
  })

  t.test(`${way}, a stack trace has the file, line and column`, async (t) => {
    const source = `import { step } from 'stepbook'\ninterface A {\n  a: 1\n}\nexport default () => step('a', () => {\n  throw new Error('no')\n})`
    const result = await run(t, source + extra, {}, 'my flows/é.ts')
    t.match(result, { code: 1, stderr: `Error: no\n    at ${pathToFileURL(`${result.cwd}/my flows/é.ts`)}:6:9\n` })
    t.notMatch(result.stderr, /dist\/bundle|base64/)
    t.equal(isFromMemory(result), fromMemory)
  })

  t.test(`${way}, a missing export is named as the flow wrote it`, async (t) => {
    for (const name of ['stepbook', 'stepbook/tools']) {
      const result = await run(t, `import { nope } from '${name}'\nexport default () => nope${extra}`)
      t.match(result, { code: 2, stderr: `module '${name}' does not provide an export named 'nope'` })
    }
  })

  t.test(`${way}, a flow that a second one imports is evaluated once`, async (t) => {
    const result = await run(
      t,
      `import { runFlow } from 'stepbook'
      export const token = String(Math.random())
      export default async () => (await runFlow('other.ts', { envelope: 'envelope.json' })).output === token${extra}`,
      { 'other.ts': `import { token } from './flow'\nexport default () => token` },
    )
    t.equal(result.json, true, result.stderr)
    t.equal(isFromMemory(result), fromMemory)
  })
}

const FILES = {
  'two.ts': 'export const two: number = 2',
  'two.cjs': `module.exports = import('./two.ts')`,
  'node_modules/two/index.js': 'exports.two = 2',
}

for (const [what, source] of [
  ['a relative import', `import { two } from './two'\nexport default () => two`],
  ['a package', `import { two } from 'two'\nexport default () => two`],
  ['an import below its code', `export default () => two\nimport { two } from './two'`],
  ['a re-export', `export { two } /**/ from /**/ './two'\nexport default () => 2`],
  ['a dynamic import', `export default async () => (await import('./two.js')).two`],
  ['an import in evaluated text', `export default async () => (await eval('imp' + 'ort("./two")')).two`],
  [
    'require',
    `import { createRequire } from 'node:module'\nexport default async () => (await createRequire(process.cwd() + '/')('./two.cjs')).two`,
  ],
  [
    'an import in a string',
    `/* a */ const text = \`/* b */\nimport { z } from 'stepbook'\n\`\nexport default () => text.length - 35`,
  ],
]) {
  t.test(`a flow with ${what} gets the hooks`, async (t) => {
    const result = await run(t, source, FILES)
    t.same([result.stdout, isFromMemory(result)], ['2\n', false], result.stderr)
  })
}

t.test('import.meta names the real file', async (t) => {
  const { json, cwd } = await run(t, 'export default () => [import.meta.url, import.meta.dirname]')
  t.same(json, [pathToFileURL(path.join(cwd, 'flow.ts')).href, cwd])
})

t.test('a failed assert quotes its expression', async (t) => {
  const { stderr } = await run(t, `import assert from 'node:assert'\nexport default () => {\n  assert(1 + 1 === 3)\n}`)
  t.match(stderr, /falsy value:\s+assert\(1 \+ 1 === 3\)/)
})

t.test(
  'a file whose exports were looked at is not compiled again to be loaded, until the cache key changes',
  async (t) => {
    const folder = scratch(t, {
      'flow.ts': `export { version } from './all.ts'`,
      'all.ts': `export * from './version.ts'`,
      'version.ts': `export const version: string = 'first'`,
    })
    const urlOf = (name, key) => `${pathToFileURL(folder)}/${name}?stepbook-cache-key=${key}`
    const find = (specifier, { parentURL }) => ({ url: new URL(specifier, parentURL).href })
    load(urlOf('flow.ts', 1))
    resolve('./all.ts', { parentURL: urlOf('flow.ts', 1), conditions: ['import'] }, find)
    writeFiles(folder, { 'version.ts': `export const version: string = 'second'` })
    t.match(load(urlOf('version.ts', 1)).source, 'first')
    t.match(load(urlOf('version.ts', 2)).source, 'second')
  },
)
