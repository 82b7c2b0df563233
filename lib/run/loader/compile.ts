// Turns TypeScript into JavaScript. Stripping the types is nearly always enough, and keeps each line where it was. The rest
// needs a full compiler, which is too large to ship, so that is left to the project's esbuild.
import fs from 'node:fs'
import { createRequire } from 'node:module'
import vm from 'node:vm'
import { messageOf } from '../../errors.js'
import { transform } from '../../inlined/sucrase.js'
import { resolveFrom } from '../../installation.js'
import { projectOf } from './tsconfig.js'

/** A decorator, `using`, `accessor`, or a field that has a keyword's name. A match in a string only costs a check. */
const MAY_NOT_PARSE =
  /(^|[(,;}=]|\{ |\b(export|default) )[ \t]*@[\w$(]|\b(using|accessor)\s+#?[\w$]+\s*([=;]|of\b|$)|^\s*(readonly )?[gs]et\s*($|\??:)/m
const NAMESPACE = /^\s*(export\s+)?namespace\s+[\w$.]+\s*\{/m

export function compile(file: string, format: 'esm' | 'cjs'): string {
  const source = fs.readFileSync(file, 'utf8').replace(/^\uFEFF/, '')
  const withEsbuild = (): string | undefined => {
    const esbuild = resolveFrom(file, 'esbuild')
    return esbuild && compileFully(esbuild, source, file, format)
  }
  let stripped: string
  try {
    stripped = strip(source, file, format === 'cjs' ? ['imports'] : [])
    const problem = MAY_NOT_PARSE.test(stripped) ? syntaxErrorIn(stripped) : undefined
    if (problem !== undefined) throw new SyntaxError(`${file}: ${problem}`)
  } catch (error) {
    const compiled = withEsbuild()
    if (compiled !== undefined) return compiled
    if (!MAY_NOT_PARSE.test(source)) throw error
    const advice = 'For decorators, "using" and other syntax that Node lacks, run: npm install --save-dev esbuild'
    throw new SyntaxError(`${messageOf(error)}. ${advice}`, { cause: error })
  }
  // Stripping takes every namespace for types, and drops it.
  const losesNamespace = NAMESPACE.test(source) && !NAMESPACE.test(stripped)
  return (losesNamespace && withEsbuild()) || stripped
}

function strip(source: string, file: string, more: 'imports'[]): string {
  const options = { disableESTransforms: true, preserveDynamicImport: true, filePath: file }
  if (!file.endsWith('x')) return transform(source, { ...options, transforms: ['typescript', ...more] }).code
  const project = projectOf(file)
  if (project.problem !== undefined) throw new Error(`${file} has JSX, and ${project.problem}`)
  const { jsx, jsxImportSource, jsxFactory, jsxFragmentFactory } = project.options
  return transform(source, {
    ...options,
    transforms: ['typescript', 'jsx'],
    // With `preserve`, a framework compiles JSX, and those that do need no `React` in scope.
    jsxRuntime: jsx === undefined || jsx === 'react' ? 'classic' : 'automatic',
    jsxImportSource,
    jsxPragma: jsxFactory,
    jsxFragmentPragma: jsxFragmentFactory,
    production: true,
  }).code
}

/** Node cannot parse a module without loading it, so this parses the same code as the body of a function. */
export function syntaxErrorIn(code: string): string | undefined {
  try {
    const { code: body } = transform(code.replace(/^#!/, '//'), { transforms: ['imports'], disableESTransforms: true })
    new vm.Script(`async () => { ${body.replace(/\bimport\s*\.\s*meta\b/g, 'meta')}\n}`)
    return undefined
  } catch (error) {
    return (error as SyntaxError).message
  }
}

function compileFully(esbuild: string, source: string, file: string, format: 'esm' | 'cjs'): string {
  const { transformSync } = createRequire(file)(esbuild) as typeof import('esbuild')
  const { jsx, ...compilerOptions } = projectOf(file).options
  return transformSync(source, {
    loader: file.endsWith('x') ? 'tsx' : 'ts',
    format,
    platform: 'node',
    target: `node${process.versions.node}`,
    jsx: jsx === undefined || jsx === 'react' ? 'transform' : 'automatic',
    tsconfigRaw: JSON.stringify({ compilerOptions }),
    sourcefile: file,
    sourcemap: 'inline',
  }).code
}
