import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { version } from '#lib/formats/version.js'
import { CHECKOUT, cli, NODE } from '../support/cli.js'
import { ROOMY, scratch } from '../support/run.js'

const read = (file) => fs.readFileSync(path.join(CHECKOUT, file), 'utf8')
const bundled = JSON.parse(read('dist/bundle/packages.json'))

t.test('the list of bundled packages has the versions of package-lock.json', async (t) => {
  const { packages: locked } = JSON.parse(read('package-lock.json'))
  t.same(
    bundled.map(({ path, version }) => [path, version]),
    bundled.map(({ path }) => [path, locked[path]?.version]),
  )
  // esbuild labels each module of the script with its path.
  const labels = read('dist/bundle/script.js').matchAll(/[{]\s*"((?:node_modules\/(?:@[\w.-]+\/)?[\w.-]+\/)+)[^"]*"\(/g)
  const inScript = [...new Set([...labels].map(([, folder]) => folder.slice(0, -1)))]
  t.ok(inScript.includes('node_modules/zod'))
  t.same(
    inScript.filter((folder) => !bundled.some(({ path }) => path === folder)),
    [],
    'and lacks none that is in the script',
  )
})

t.test('the version in the code is that of package.json', async (t) => {
  t.equal(version(), JSON.parse(read('package.json')).version)
})

t.test('docs/bundle.md names each bundled package that Stepbook asks for itself', async (t) => {
  const { dependencies, devDependencies } = JSON.parse(read('package.json'))
  const sources = fs.readdirSync(path.join(CHECKOUT, 'lib'), { recursive: true }).filter((name) => /\.tsx?$/.test(name))
  const code = sources.map((name) => read(`lib/${name}`)).join()
  const direct = Object.keys({ ...dependencies, ...devDependencies }).filter(
    (name) => bundled.some((each) => each.name === name) && new RegExp(`'${name}['/]`).test(code),
  )
  t.ok(direct.includes('yargs'))
  t.same(
    direct.filter((name) => !read('docs/bundle.md').includes(`\`${name}\``)),
    [],
  )
})

/** A copy of the command that has no cache yet, and a flow for it to run. */
function install(t) {
  const root = scratch(t)
  for (const name of ['bin', 'dist/bundle', 'package.json']) {
    const filter = (file) => !file.endsWith('.cache')
    fs.cpSync(path.join(CHECKOUT, name), path.join(root, name), { recursive: true, filter })
  }
  const cwd = scratch(t, {
    'envelope.json': ROOMY,
    'flow.ts': `import { step } from 'stepbook'\nexport default () => step('a', () => new Error().stack)`,
  })
  const cache = path.join(root, 'dist/bundle/script.cache')
  const bin = path.join(root, 'bin/run.js')
  const start = (args, flags = []) =>
    cli(args, { cwd, bin, wrapper: [...NODE, ...flags], env: { NODE_V8_COVERAGE: '' } })
  const stamp = () => fs.statSync(cache, { bigint: true, throwIfNoEntry: false })?.mtimeNs

  /** Runs the flow, which must succeed. A cache that was of use is left as it was. */
  async function run(flags) {
    const before = stamp()
    const { code, stdout, stderr } = await start(['--envelope', 'envelope.json', '-q'], flags)
    t.same([code, stderr], [0, ''])
    return { wroteCache: stamp() !== before, stdout }
  }
  return { root, cache, start, run }
}

t.test('the first run of a flow writes the code cache, and the next uses it', async (t) => {
  const { cache, start, run } = install(t)
  await start(['--help'])
  t.notOk(fs.existsSync(cache), 'help compiles too little to be worth keeping')
  t.match([await run(), await run()], [{ wroteCache: true }, { wroteCache: false }])
  t.equal(fs.statSync(cache).mode & 0o022, 0, 'only its owner may write it')
})

const edit = (file, change) => fs.writeFileSync(file, change(fs.readFileSync(file)))

for (const [what, spoil] of [
  ['is empty', ({ cache }) => fs.truncateSync(cache)],
  ['is cut short', ({ cache }) => fs.truncateSync(cache, 100_000)],
  ['is damaged', ({ cache }) => edit(cache, (bytes) => bytes.fill(7, 100_000, 200_000))],
  [
    'is of another script of the same length',
    ({ root }) => edit(`${root}/dist/bundle/script.js`, (bytes) => String(bytes).replace('Run a flow', 'Run a flaw')),
  ],
  ['was made under other V8 flags', ({ run }) => run(['--max-old-space-size=200'])],
]) {
  t.test(`a cache that ${what} is replaced`, async (t) => {
    const copy = install(t)
    await copy.run()
    await spoil(copy)
    t.match([await copy.run(), await copy.run()], [{ wroteCache: true }, { wroteCache: false }])
  })
}

t.test('a cache from another folder does not put that folder in stack traces', async (t) => {
  const [first, second] = [install(t), install(t)]
  await first.run()
  fs.copyFileSync(first.cache, second.cache)
  const { stdout } = await second.run()
  t.same([stdout.includes(first.root), stdout.includes(second.root)], [false, true])
})

t.test('runs that start together with no cache all succeed, and so does the next', async (t) => {
  const { run } = install(t)
  await Promise.all([run(), run(), run(), run()])
  await run()
})

t.test('a cache that can be neither read nor written is done without', async (t) => {
  const { cache, run } = install(t)
  // Unlike a mode, this stops root too.
  fs.mkdirSync(cache)
  t.match(await run(), { wroteCache: false })
})

t.test("a model's file tools cannot write the cache, even when Stepbook is installed in its workspace", async (t) => {
  const { root, cache } = install(t)
  fs.symlinkSync(path.join(CHECKOUT, 'node_modules'), path.join(root, 'node_modules'))
  const write = { name: 'repo.write', input: { path: 'dist/bundle/script.cache', content: 'planted' } }
  const cwd = scratch(t, {
    'envelope.json': { ...ROOMY, allowed_tools: ['repo.write'] },
    'script.json': [{ calls: [write] }, { text: 'done' }],
    'flow.ts': `import { agent } from 'stepbook'\nimport { repo } from 'stepbook/tools'
      export default () => agent('a', { prompt: 'Go.', tools: [repo.write] })`,
  })
  const args = ['flow.ts', '--envelope', 'envelope.json', '--model', 'scripted:script.json', '--workspace', root]
  const { code, stderr } = await cli(args, { cwd, bin: path.join(root, 'bin/run.js'), wrapper: NODE })
  t.match({ code, stderr }, { code: 0, stderr: /script\.cache governs this run/ })
  t.not(fs.existsSync(cache) && fs.readFileSync(cache, 'utf8'), 'planted')
})
