// The public API as it really is, a line for each promise. `npm run api` writes it to api.txt.
import fs from 'node:fs'
import path from 'node:path'
import ts from 'typescript'
import { z } from 'zod'
import { parserOf } from '#lib/cli/main.js'
import { envelopeSchema } from '#lib/envelope.js'
import { routes } from '#lib/viewer/routes.js'
import { CHECKOUT } from '../support/cli.js'

export const LIST = path.join(import.meta.dirname, 'api.txt')

export async function publicApi() {
  const [commands, types] = [await commandLines([]), typeLines()]
  return [...new Set([...commands, ...types, ...routeLines(), ...envelopeLines(z.toJSONSchema(envelopeSchema))])].sort()
}

/** From the help of a command, and of each below it. */
async function commandLines(words) {
  const help = await parserOf(words).wrap(null).getHelp()
  const name = ['stepbook', ...words].join(' ')
  const flags = [...help.matchAll(/^ {2}(?:(-\w), | {4})(--[\w-]+)/gm)]
    .filter(([, , flag]) => words.length === 0 || !['--help', '--version'].includes(flag))
    .map(([, short, flag]) => `flag ${name} ${flag}${short ? ` ${short}` : ''}`)
  const usages = [...help.matchAll(new RegExp(`^ {2}${name}((?: \\S+)+)`, 'gm'))].map(([, usage]) => usage.trim())
  const below = usages.flatMap((usage) => /^\w[\w-]*/.exec(usage)?.[0] ?? [])
  const deeper = await Promise.all(below.map((word) => commandLines([...words, word])))
  return [...flags, ...usages.map((usage) => `command ${name} ${usage}`), ...deeper.flat()]
}

/** From the declarations: every export with its fields and options, and every kind of record with its own. */
function typeLines() {
  const { exports } = JSON.parse(fs.readFileSync(path.join(CHECKOUT, 'package.json'), 'utf8'))
  const entries = Object.entries(exports).filter(([, { types }]) => types)
  const files = entries.map(([, { types }]) => path.join(CHECKOUT, types))
  const program = ts.createProgram(files, { module: ts.ModuleKind.NodeNext, strict: true, types: [] })
  const checker = program.getTypeChecker()

  const isOurs = ({ declarations }) =>
    declarations?.some((each) => !each.getSourceFile().fileName.includes('/node_modules/'))
  const variantsOf = (type) => (type.isUnion() ? type.types : [type])
  const fieldsOf = (type) =>
    variantsOf(type)
      .flatMap((variant) => variant.getProperties().filter(isOurs))
      // A field whose key is a symbol is not for users.
      .filter(({ name }) => !name.startsWith('__@'))
      .map(({ name, flags }) => name + (flags & ts.SymbolFlags.Optional ? '?' : ''))
  /** What a function takes and returns, whether or not those types have a name that is exported. */
  const callLines = (type) =>
    type
      .getCallSignatures()
      .flatMap((signature) => [
        ...signature.parameters.flatMap((parameter, index) =>
          fieldsOf(checker.getTypeOfSymbol(parameter)).map((field) => `(${index + 1}).${field}`),
        ),
        ...fieldsOf(itemOf(checker.getAwaitedType(signature.getReturnType()))).map((field) => `().${field}`),
      ])
  const itemOf = (type) => (checker.isArrayType(type) ? checker.getTypeArguments(type)[0] : type)
  const methodLines = (type) =>
    type
      .getProperties()
      .filter((member) => isOurs(member) && member.name !== 'run')
      .flatMap((member) => callLines(checker.getTypeOfSymbol(member)).map((rest) => `.${member.name}${rest}`))
  const recordLines = (record) => {
    const { value } = checker.getTypeOfSymbol(record.getProperty('type'))
    return [`record ${value}`, ...fieldsOf(record).map((field) => `record ${value}.${field}`)]
  }

  return entries.flatMap(([subpath], index) =>
    checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(files[index]))).flatMap((exported) => {
      const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported
      const isValue = symbol.flags & ts.SymbolFlags.Value
      const isType = symbol.flags & ts.SymbolFlags.Type
      const type = isType ? checker.getDeclaredTypeOfSymbol(symbol) : checker.getTypeOfSymbol(symbol)
      const line = `${isValue ? 'export' : 'type'} stepbook${subpath.slice(1)} ${exported.name}`
      if (exported.name === 'JournalRecord') return [line, ...variantsOf(type).flatMap(recordLines)]
      const calls = isType || exported.name === 'readJournal' ? [] : [...callLines(type), ...methodLines(type)]
      return [line, ...[...fieldsOf(type).map((field) => `.${field}`), ...calls].map((rest) => line + rest)]
    }),
  )
}

function routeLines() {
  const app = routes(undefined, undefined, 'token')
  return app.routes.flatMap(({ method, path }) => (method === 'ALL' ? [] : `route ${method} ${path}`))
}

function envelopeLines({ properties = {}, required = [], additionalProperties: rest }, prefix = '') {
  return [
    ...Object.entries(properties).flatMap(([key, schema]) => [
      `envelope ${prefix}${key}${required.includes(key) ? '' : '?'}`,
      ...envelopeLines(schema, `${prefix}${key}.`),
    ]),
    ...(rest ? envelopeLines(rest, `${prefix}*.`) : []),
  ]
}

if (process.argv[1] === import.meta.filename) fs.writeFileSync(LIST, `${(await publicApi()).join('\n')}\n`)
