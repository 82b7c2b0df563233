import js from '@eslint/js'
import { createNodeResolver, importX } from 'eslint-plugin-import-x'
import globals from 'globals'
import fs from 'node:fs'
import ts from 'typescript-eslint'

/** What is in lib/, from the top down. A file may import from its own layer and those below it. */
const LAYERS = [
  ['cli', 'api'],
  ['viewer'],
  ['sweep', 'prune'],
  ['research', 'testkit'],
  ['remote'],
  ['index', 'setup'],
  ['worker'],
  ['inspect'],
  ['tools'],
  ['agent', 'steps'],
  ['gateway'],
  ['metering', 'sandbox'],
  ['run'],
  ['git'],
  ['providers', 'process'],
  ['journal', 'envelope'],
  ['formats'],
  ['errors', 'timers', 'pauses', 'atomic-write', 'temporary', 'paths', 'memoize', 'proxy', 'inlined', 'installation'],
]

const pathsOf = (names) => names.flatMap((name) => [`lib/${name}`, `lib/${name}.ts`])
const zones = LAYERS.slice(1).map((layer, index) => ({
  target: pathsOf(layer),
  from: pathsOf(LAYERS.slice(0, index + 1).flat()),
  message: 'Imports point one way: see LAYERS in eslint.config.js.',
}))

/** A user can write a search of their own only if ours needs no more of the engine than they have. */
const researchZone = {
  target: 'lib/research',
  from: pathsOf([
    'run',
    'agent',
    'steps',
    'gateway',
    'metering',
    'sandbox',
    'process',
    'providers',
    'inspect',
    'remote',
  ]),
  message: 'Use the public API: import it from lib/index.ts.',
}

/** A folder that has an index is imported only through it. The index of `journal/` is `journal.ts`, and so for `envelope/`. */
const sources = fs.readdirSync(new URL('lib', import.meta.url), { recursive: true }).map((name) => `lib/${name}`)
const indexed = sources.flatMap((file) => /^(lib\/.+)\/index\.ts$/.exec(file)?.[1] ?? [])
/** A backend's own commands build on the generic ones, so the index of lib/remote takes them from the backend itself. */
const isExempt = (file, folder) => file === 'lib/remote/index.ts' && folder.startsWith('lib/remote/backends')
const indexZones = [...indexed, 'lib/journal', 'lib/envelope'].map((folder) => ({
  target: sources.filter(
    (file) =>
      isServerSource(file) && !file.startsWith(`${folder}/`) && file !== `${folder}.ts` && !isExempt(file, folder),
  ),
  from: folder,
  except: ['./index.ts'],
  message: `Import it through the index of ${folder}.`,
}))

/** Only the registry and the index of lib/remote may name a backend. Not even another backend may. */
const backends = indexed.filter((folder) => /^lib\/remote\/backends\/\w+$/.test(folder))
const mayNameBackends = ['lib/remote/backends/registry.ts', 'lib/remote/index.ts']
const backendZones = backends.map((folder) => ({
  target: sources.filter(
    (file) => isServerSource(file) && !file.startsWith(`${folder}/`) && !mayNameBackends.includes(file),
  ),
  from: folder,
  message: 'Generic code reaches a backend only through lib/remote/backends/registry.ts.',
}))

/** The viewer's page runs in a browser, and an index would bring Node's modules with it. */
function isServerSource(file) {
  return file.endsWith('.ts') && !file.startsWith('lib/viewer/page/')
}

for (const name of fs.readdirSync(new URL('lib', import.meta.url))) {
  if (!name.startsWith('.') && !LAYERS.flat().includes(name.replace(/\.ts$/, ''))) {
    throw new Error(`lib/${name} is in no layer. Add it to LAYERS in eslint.config.js.`)
  }
}

export default ts.config(
  { ignores: ['dist', '.tap', '.coverage', '.stepbook', '.scratch', '**/node_modules'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ['**/*.{ts,tsx}'], extends: [ts.configs.strict] },
  {
    files: ['lib/**/*.{ts,tsx}'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }],
      // A flow may throw anything, and the runner passes it on as it is.
      '@typescript-eslint/prefer-promise-reject-errors': 'off',
    },
  },
  {
    files: ['lib/**/*.{ts,tsx}'],
    ignores: ['lib/cli/**'],
    rules: { 'no-console': 'error', 'no-restricted-properties': ['error', { object: 'process', property: 'exit' }] },
  },
  {
    // Every run loads the definitions of all commands. What is ignored here is loaded only by the command that uses it.
    files: ['lib/cli/**/*.ts'],
    ignores: ['lib/cli/host.ts', 'lib/cli/host/**', 'lib/cli/sweep/**', 'lib/cli/remote/bills.ts'],
    rules: {
      '@typescript-eslint/no-restricted-imports': [
        'error',
        {
          patterns: [
            { regex: '\\.\\./(prune|remote|sweep)/index', allowTypeImports: true, message: 'Import it dynamically.' },
          ],
        },
      ],
    },
  },
  {
    files: ['lib/**/*.{ts,tsx}'],
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts', '.tsx'],
      'import-x/resolver-next': [createNodeResolver({ extensionAlias: { '.js': ['.ts', '.tsx', '.js'] } })],
    },
    rules: {
      'import-x/no-restricted-paths': [
        'error',
        { basePath: import.meta.dirname, zones: [...zones, researchZone, ...indexZones, ...backendZones] },
      ],
      'import-x/no-cycle': ['error', { ignoreExternal: true, includeTypes: true }],
    },
  },
)
