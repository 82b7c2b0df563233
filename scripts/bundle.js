// Bundles the command: see docs/bundle.md. Programs that import Stepbook get the plain modules. The bundle lies as
// deep in dist/ as they do, so relative URLs hold in both.
import fs from 'node:fs'
import { builtinModules } from 'node:module'
import path from 'node:path'
import { build } from 'esbuild'
import { listPackages } from './bundle/packages.js'
import { buildScript, withoutZod3 } from './bundle/script.js'
import { buildTypes } from './bundle/types.js'

const outdir = 'dist/bundle'
const { dependencies, peerDependencies, exports } = JSON.parse(fs.readFileSync('package.json', 'utf8'))

/** What every run loads. The other dependencies load only when they are used, from where they are installed. */
const AT_START = ['ndjson', 'p-retry', 'write-file-atomic', 'zod']
const external = Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !AT_START.includes(name))

/**
 * Each file of lib/inlined names the little that is used of a large library. That part ships in the bundle, so the
 * library need not be installed. None may hold state or appear in a type.
 */
const inlined = fs.readdirSync('lib/inlined').map((file) => path.basename(file, '.ts'))

/**
 * An application's bundler cannot follow the script. So what any program may use is a module of its own too. The rest is
 * loaded only with a flow's file.
 */
const STANDALONE = ['csv-parse', 'diff', 'get-tsconfig', 'jsonc-parser', 'yaml', 'zod-to-json-schema']
const inScriptOnly = inlined.filter((name) => !STANDALONE.includes(name))

/** What is imported from the bundle, and what is started from it. Each becomes a file of its name. */
const libraries = {
  main: 'lib/cli/main.ts',
  index: 'lib/index.ts',
  tools: 'lib/api/tools.ts',
  testkit: 'lib/api/testkit.ts',
  research: 'lib/api/research.ts',
  remote: 'lib/api/remote.ts',
  'module-hooks': 'lib/run/loader/module-hooks.ts',
  ...Object.fromEntries(inScriptOnly.map((name) => [`inlined-${name}`, `lib/inlined/${name}.ts`])),
}
const programs = {
  // Its name is part of a host's layout.
  box: 'lib/cli/host.ts',
  'rental-watchdog': 'lib/remote/backends/lambda/commands/rental-watchdog.ts',
  'rehearsal-process': 'lib/testkit/rehearsal-process.ts',
  'schema-process': 'lib/viewer/schema-process.ts',
}

/** Only scripts/coverage.js reads these, so no file refers to them. */
const maps = process.env.NODE_V8_COVERAGE ? { sourcemap: 'external', sourcesContent: false } : {}

for (const folder of [outdir, 'dist/types']) fs.rmSync(folder, { recursive: true, force: true })
const [script, page] = await Promise.all([
  buildScript({ libraries, programs, external, outfile: `${outdir}/script.js`, ...maps }),
  buildPage(),
  build({ entryPoints: { load: 'lib/cli/load-bundle.ts' }, outdir, target: 'node20.19', ...maps }),
  buildTypes(exports),
  buildStandalone(),
])
await writeEntries()
listImports(script)
listPackages([script, page], outdir)

/** What the viewer sends to the browser. */
async function buildPage() {
  const { metafile } = await build({
    entryPoints: { page: 'lib/viewer/page/main.tsx' },
    outdir,
    bundle: true,
    minify: true,
    metafile: true,
    ...maps,
    target: ['chrome120', 'firefox121', 'safari17.2'],
  })
  return metafile
}

function buildStandalone() {
  const entryPoints = STANDALONE.map((name) => `lib/inlined/${name}.ts`)
  const options = { bundle: true, minify: true, keepNames: true, lineLimit: 500, format: 'esm', platform: 'neutral' }
  // The `main` of jsonc-parser hides its `require` calls from a bundler.
  const resolving = { mainFields: ['module', 'main'], external: ['node:*', ...builtinModules], plugins: [withoutZod3] }
  return build({ ...options, ...resolving, entryPoints, outdir: 'dist/inlined', target: 'node20.19' })
}

/** Writes the small modules through which Node reaches the script's entries. */
async function writeEntries() {
  const { entries } = await import(`../${outdir}/load.js`)
  const write = (name, code) =>
    fs.writeFileSync(`${outdir}/${name}.js`, `import * as bundle from './load.js'\n${code}\n`)
  for (const name of Object.keys(programs)) write(name, `await bundle.entries['${name}']()`)
  for (const name of Object.keys(libraries)) {
    write(name, `export const { ${Object.keys(entries[name]()).join(', ')} } = bundle.entries['${name}']()`)
  }
  // Only a flow imports this one, and a process that runs a flow compiles what is most worth keeping.
  fs.appendFileSync(`${outdir}/index.js`, 'bundle.refreshCacheAtExit()\n')
  for (const name of inScriptOnly) {
    fs.writeFileSync(`dist/inlined/${name}.js`, `export * from '../bundle/inlined-${name}.js'\n`)
  }
}

/** A handoff sends these packages along with the bundle. */
function listImports({ outputs }) {
  const imported = Object.values(outputs).flatMap(({ imports }) => imports.map(({ path: name }) => `${name}/`))
  const isImported = (name) => imported.some((each) => each.startsWith(`${name}/`))
  fs.writeFileSync(`${outdir}/imports.json`, JSON.stringify(external.filter(isImported)))
}
