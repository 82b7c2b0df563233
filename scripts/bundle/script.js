// Builds the command and all that it starts as one script, which lib/cli/load-bundle.ts runs.
import fs from 'node:fs'
import { createRequire, isBuiltin } from 'node:module'
import { parse } from 'es-module-lexer'
import { build } from 'esbuild'

/** Stands for `import` in `import(…)`, which cached code cannot call. It is as long, so the source map holds. */
const IMPORT = '$mport'

/**
 * Writes the script, and returns esbuild's account of it. `libraries` load at once, so that they can be required.
 * `programs` may await at their top level. Both hold source files by name.
 */
export async function buildScript({ libraries, programs, external, ...options }) {
  const entries = [
    ...Object.entries(libraries).map(([name, file]) => `entries['${name}'] = () => require('./${file}')`),
    ...Object.entries(programs).map(([name, file]) => `entries['${name}'] = () => import('./${file}')`),
  ]
  const { metafile } = await build({
    ...options,
    stdin: { contents: entries.join('\n'), resolveDir: '.' },
    bundle: true,
    metafile: true,
    // Of esbuild's formats only this allows top-level await. It has no import or export left, so it fits in a function.
    format: 'esm',
    banner: { js: `(function (require, importMeta, ${IMPORT}) { 'use strict'; const entries = {};` },
    footer: { js: 'return entries })' },
    define: { 'import.meta': 'importMeta', __filename: 'importMeta.filename' },
    plugins: [lazyStringWidth, withoutZod3, requireInsteadOfImport(external)],
    external,
    platform: 'node',
    target: 'node20.19',
    mainFields: ['module', 'main'],
    // Names stay as they are, for stack traces.
    minifySyntax: true,
    minifyWhitespace: true,
    // Node prints the whole line of an uncaught error.
    lineLimit: 500,
  })
  fs.writeFileSync(options.outfile, await renameDynamicImports(fs.readFileSync(options.outfile, 'utf8')))
  return metafile
}

/** A script has no import statement. Each becomes a `require`, which is made when its importer is first loaded. */
function requireInsteadOfImport(external) {
  const isOutside = (name) => isBuiltin(name) || external.some((each) => `${name}/`.startsWith(`${each}/`))
  return {
    name: 'require-instead-of-import',
    setup(bundler) {
      bundler.onResolve({ filter: /^[^.]/ }, ({ path, kind }) =>
        kind === 'import-statement' && isOutside(path) ? { path, namespace: 'required' } : undefined,
      )
      bundler.onLoad({ filter: /./, namespace: 'required' }, async ({ path }) => ({
        contents: await exportsByRequire(path),
      }))
    },
  }
}

/** A module with the exports that `import` would find. Those that nothing uses are dropped, and so are never read. */
async function exportsByRequire(specifier) {
  const { default: byDefault, ...named } = await import(specifier)
  const isDefaultWhole = byDefault === createRequire(import.meta.url)(specifier)
  return [
    `const required = require('${specifier}')`,
    `export default ${isDefaultWhole ? 'required' : 'required.default'}`,
    ...Object.keys(named)
      .filter((name) => /^\w+$/.test(name))
      .map((name) => `const _${name} = /* @__PURE__ */ (() => required.${name})(); export { _${name} as ${name} }`),
  ].join('\n')
}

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

/** zod-to-json-schema takes only an enum of names from zod 3, and would bring all of it. */
export const withoutZod3 = {
  name: 'without-zod-3',
  setup(bundler) {
    bundler.onResolve({ filter: /^zod\/v3$/ }, ({ path }) => ({ path, namespace: 'names' }))
    bundler.onLoad({ filter: /./, namespace: 'names' }, async () => ({
      contents: `export const ZodFirstPartyTypeKind = ${JSON.stringify((await import('zod/v3')).ZodFirstPartyTypeKind)}`,
    }))
  },
}

async function renameDynamicImports(code) {
  const [imports] = await parse(code)
  return imports.reduce(
    (text, { importStart: at }) => text.slice(0, at) + IMPORT + text.slice(at + IMPORT.length),
    code,
  )
}
