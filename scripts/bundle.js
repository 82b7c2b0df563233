// Bundles the command, which starts in half the time of loading the same code file by file. Programs that import
// Stepbook get the plain modules. The bundle lies as deep in dist/ as they do, so relative URLs hold in both.
import fs from 'node:fs'
import path from 'node:path'
import { build } from 'esbuild'

const outdir = 'dist/bundle'
const { dependencies, peerDependencies } = JSON.parse(fs.readFileSync('package.json', 'utf8'))

/** What every run loads. The other dependencies load only when they are used, from where they are installed. */
const AT_START = ['jsonc-parser', 'ndjson', 'p-retry', 'write-file-atomic', 'zod']
const external = Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !AT_START.includes(name))

/**
 * Each file of lib/inlined names the little that is used of a large library. That part ships once, in the bundle, and
 * the plain modules take it from there, so the library need not be installed. None may hold state or appear in a type.
 */
const inlined = fs.readdirSync('lib/inlined').map((file) => path.basename(file, '.ts'))

/** yargs lays out its help at every start, and string-width loads Unicode tables that plain ASCII has no need of. */
const lazyStringWidth = {
  name: 'lazy-string-width',
  setup(bundler) {
    bundler.onResolve({ filter: /^string-width$/, namespace: 'file' }, ({ resolveDir }) => ({
      path: resolveDir,
      namespace: 'lazy',
    }))
    bundler.onLoad({ filter: /./, namespace: 'lazy' }, ({ path: resolveDir }) => ({
      resolveDir,
      contents: `export default (text) => (/^[ -~]*$/.test(text) ? text.length : require('string-width').default(text))`,
    }))
  },
}

/** Only scripts/coverage.js reads these, so no file refers to them. */
const maps = process.env.NODE_V8_COVERAGE ? { sourcemap: 'external', sourcesContent: false } : {}

fs.rmSync(outdir, { recursive: true, force: true })
const command = build({
  entryPoints: {
    main: 'lib/cli/main.ts',
    index: 'lib/index.ts',
    tools: 'lib/api/tools.ts',
    testkit: 'lib/api/testkit.ts',
    research: 'lib/api/research.ts',
    remote: 'lib/api/remote.ts',
    // Its name is part of a host's layout.
    box: 'lib/cli/host.ts',
    'module-hooks': 'lib/run/loader/module-hooks.ts',
    'rental-watchdog': 'lib/remote/backends/lambda/commands/rental-watchdog.ts',
    'rehearsal-process': 'lib/testkit/rehearsal-process.ts',
    'schema-process': 'lib/viewer/schema-process.ts',
    ...Object.fromEntries(inlined.map((name) => [`inlined-${name}`, `lib/inlined/${name}.ts`])),
  },
  outdir,
  bundle: true,
  splitting: true,
  metafile: true,
  ...maps,
  plugins: [lazyStringWidth],
  define: { __filename: 'import.meta.filename' },
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  mainFields: ['module', 'main'],
  minifyWhitespace: true,
  external,
  // Some of those are CommonJS, and ask for Node's own modules by require.
  banner: {
    js: "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);",
  },
})

for (const name of inlined)
  fs.writeFileSync(`dist/inlined/${name}.js`, `export * from '../bundle/inlined-${name}.js'\n`)

// What the viewer sends to the browser.
const page = build({
  entryPoints: { page: 'lib/viewer/page/main.tsx' },
  outdir,
  bundle: true,
  minify: true,
  metafile: true,
  ...maps,
  target: ['chrome120', 'firefox121', 'safari17.2'],
})

// A handoff sends these along with the bundle.
const imported = Object.values((await command).metafile.outputs).flatMap(({ imports }) =>
  imports.map(({ path: name }) => name),
)
const isImported = (name) => imported.some((each) => each === name || each.startsWith(`${name}/`))
fs.writeFileSync(path.join(outdir, 'imports.json'), JSON.stringify(external.filter(isImported)))

const inputs = (await Promise.all([command, page])).flatMap(({ metafile }) => Object.keys(metafile.inputs))
const packages = new Set(inputs.flatMap((file) => /^[^:]*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []))
const notices = [...packages].sort().map((folder) => {
  const { name, license } = JSON.parse(fs.readFileSync(path.join(folder, 'package.json'), 'utf8'))
  const file = fs.readdirSync(folder).find((each) => /^licen[cs]e/i.test(each))
  return `${name} (${license})\n\n${file ? fs.readFileSync(path.join(folder, file), 'utf8') : ''}`
})
fs.writeFileSync(path.join(outdir, 'LICENSES.txt'), notices.join('\n\n'))
