// Installs Stepbook in each way that a user can, and uses it. This needs a registry or npm's cache, and some minutes,
// so `npm run test:package` runs it and `npm test` does not.
import fs from 'node:fs'
import { isBuiltin } from 'node:module'
import path from 'node:path'
import { pathToFileURL } from 'node:url'
import { build } from 'esbuild'
import t from 'tap'
import { commitAll } from '../research/support.js'
import { CHECKOUT } from '../support/cli.js'
import { needs } from '../support/programs.js'
import { laptop, startBox } from '../support/remote.js'
import { scratch, writeFiles } from '../support/run.js'
import { assertBundles } from './bundlers.js'
import { npm, output, program } from './programs.js'
import { embed, useCommand } from './use.js'

const LIMIT_MB = 30
const NO_COMPILER = { CC: 'false', CXX: 'false', MAKE: 'false' }
const PROJECT = { 'package.json': { private: true, type: 'module' }, '.gitignore': 'node_modules\n' }
const UNTRACKED = /^(node_modules|dist|\.git|\.tap|\.coverage|\.stepbook|\.scratch)$/

const manifest = JSON.parse(fs.readFileSync(path.join(CHECKOUT, 'package.json'), 'utf8'))

await t.test('the package', needs('npm', 'git', 'ssh-keygen', 'du'), async (t) => {
  const packed = scratch(t)
  const [{ filename, files }] = JSON.parse(await npm(['pack', '--json', '--pack-destination', packed], CHECKOUT))
  const tarball = path.join(packed, filename)
  const box = await startBox(t)
  /** Each install gets a root of its own there, so that each has to send its own files. */
  const user = (t, name) => laptop(t, PROJECT, { box: { ...box.target, root: path.join(box.root, name) } })

  await t.test('holds what a user needs, and no more', async (t) => {
    const wanted =
      /^(package\.json|README\.md|LICENSE|bin\/run\.js|(docs|flows|contrib)\/.*|dist\/bundle\/.*|dist\/.*\.(js|d\.ts))$/
    const names = files.map((file) => file.path)
    t.same(
      names.filter((name) => !wanted.test(name)),
      [],
    )
    t.ok(names.includes('LICENSE') && names.includes('dist/bundle/LICENSES.txt'), 'with its licences')
    t.ok(names.includes('docs/getting-started.md'), 'with its manual')
    t.same(brokenLinks(names), [], 'whose links lead to what is there')
    t.notMatch(fs.readFileSync(path.join(CHECKOUT, 'package-lock.json'), 'utf8'), /"resolved"/, 'no registry is locked')
    await t.resolves(output([program('publint'), 'run', '--strict', tarball], packed), 'publint finds nothing')
  })

  await t.test('installed in a project', async (t) => {
    const p = user(t, 'local')
    await npm(['install', tarball], p.cwd)
    await assertSmall(t, path.join(p.cwd, 'node_modules'))
    t.same(await importedBy(path.join(p.cwd, 'node_modules/stepbook')), declared(), 'it declares just what it imports')
    await useCommand(t, p, path.join(p.cwd, 'node_modules/.bin/stepbook'))
    await embed(t, p)
    await assertTyped(t, p.cwd)
    await assertBundles(t, p.cwd)
    const listed = await p.cli(['ls', '--store', 'postgres://127.0.0.1/runs'], {
      bin: path.join(p.cwd, 'node_modules/.bin/stepbook'),
    })
    t.match(
      listed,
      { code: 2, stderr: /npm install pg graphile-worker/ },
      'PostgreSQL is not installed unless asked for',
    )
  })

  await t.test('installed with pnpm', async (t) => {
    const p = user(t, 'pnpm')
    await npm(['exec', '--yes', '--', 'pnpm@10', 'add', '--store-dir', scratch(t), tarball, 'zod@4'], p.cwd)
    await useCommand(t, p, path.join(p.cwd, 'node_modules/.bin/stepbook'))
    await embed(t, p)
    await assertBundles(t, p.cwd)
  })

  await t.test('installed with -g, on a machine with no compiler', async (t) => {
    const prefix = scratch(t)
    await npm(['install', '--global', '--prefix', prefix, tarball], prefix, NO_COMPILER)
    const built = fs.readdirSync(prefix, { recursive: true }).filter((name) => name.endsWith('.node'))
    t.same(built, [], 'nothing native was built')
    await assertSmall(t, prefix)
    await useCommand(t, user(t, 'global'), path.join(prefix, 'bin/stepbook'))
  })

  await t.test('installed from a git URL', async (t) => {
    const repository = scratch(t)
    fs.cpSync(CHECKOUT, repository, {
      recursive: true,
      filter: (file) => file === CHECKOUT || !UNTRACKED.test(path.basename(file)),
    })
    commitAll(repository)
    const p = user(t, 'git')
    await npm(['install', `git+${pathToFileURL(repository)}`], p.cwd, NO_COMPILER)
    await assertSmall(t, path.join(p.cwd, 'node_modules'))
    await useCommand(t, p, path.join(p.cwd, 'node_modules/.bin/stepbook'))
    await embed(t, p)
    await assertTyped(t, p.cwd)

    const prefix = scratch(t)
    await npm(['install', '--global', '--prefix', prefix, `git+${pathToFileURL(repository)}`], prefix, NO_COMPILER)
    await assertSmall(t, prefix)
    await useCommand(t, user(t, 'global-git'), path.join(prefix, 'bin/stepbook'))
  })
})

/** Counts whole blocks, as the disk does, and a megabyte as a million bytes. */
async function assertSmall(t, folder) {
  const megabytes = (parseInt(await output(['du', '-sk', '.'], folder)) * 1024) / 1e6
  t.ok(megabytes < LIMIT_MB, `it takes ${megabytes.toFixed(1)} MB with its dependencies, of ${LIMIT_MB} allowed`)
}

/** The links in the packaged pages that lead to no packaged file. */
function brokenLinks(names) {
  const targetsIn = (page) =>
    [...fs.readFileSync(path.join(CHECKOUT, page), 'utf8').matchAll(/\]\((?!\w+:|#)([^)#\s]+)/g)].map(([, target]) =>
      path.join(path.dirname(page), target),
    )
  return names
    .filter((name) => name.endsWith('.md'))
    .flatMap(targetsIn)
    .filter((target) => !names.includes(target))
}

function declared() {
  return Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }).sort()
}

/** The packages that the plain modules import, now or later. This throws if they import a file that is not shipped. */
async function importedBy(installed) {
  const { metafile } = await build({
    entryPoints: Object.values(manifest.exports).flatMap((entry) => entry.default ?? []),
    absWorkingDir: installed,
    outdir: 'unwritten',
    write: false,
    bundle: true,
    metafile: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
  })
  const imports = Object.values(metafile.inputs).flatMap(({ imports }) => imports.filter(({ external }) => external))
  const names = imports.flatMap(({ path: name }) => /^(?!node:)(@[\w.-]+\/)?\w[\w.-]*/.exec(name)?.[0] ?? [])
  return [...new Set(names)].filter((name) => !isBuiltin(name)).sort()
}

/** The project has Node's types and no others, and the declarations themselves are checked too. */
async function assertTyped(t, cwd) {
  await npm(['install', '--ignore-scripts', `@types/node@${manifest.devDependencies['@types/node']}`], cwd)
  const strict = { strict: true, exactOptionalPropertyTypes: true, noUncheckedIndexedAccess: true, skipLibCheck: false }
  writeFiles(cwd, {
    'types.ts': fs.readFileSync(path.join(import.meta.dirname, 'types.ts')),
    'tsconfig.json': {
      compilerOptions: { ...strict, module: 'NodeNext', target: 'ES2022', lib: ['ES2022'], noEmit: true },
      files: ['types.ts', 'app/flow.ts'],
    },
  })
  await t.resolves(output([program('tsc')], cwd), 'a strict project gets the right types from every subpath')
}
