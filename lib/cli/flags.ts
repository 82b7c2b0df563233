import type { CommandModule } from 'yargs'
import { Refusal } from '../errors.js'
import { assertFolder } from '../run/index.js'

export interface Flag {
  type: 'string'
  requiresArg: true
  describe: string
}

/** A flag that takes one value. */
export function text(name: string, describe: string): Flag & { coerce: (value: string | string[]) => string } {
  const coerce = (value: string | string[]): string => {
    if (Array.isArray(value)) throw new Error(`--${name} is given more than once.`)
    return value
  }
  return { type: 'string', requiresArg: true, describe, coerce }
}

/** A flag that may be repeated. */
export function repeated(describe: string): Flag & { array: true } {
  return { type: 'string', array: true, requiresArg: true, describe }
}

/** It takes effect as it is parsed, before any other flag is read. A variable that is set already keeps its value. */
export const envFileFlag = {
  'env-file': {
    ...repeated('A file of variables to load, such as .env'),
    coerce(files: string[]): string[] {
      // Of two files, the later wins.
      for (const file of files.toReversed()) process.loadEnvFile(file)
      return files
    },
  },
}

export const dirFlag = {
  dir: {
    ...text('dir', 'The folder that holds the runs [default: .stepbook]'),
    coerce: (value: string | string[]) => assertFolder(text('dir', '').coerce(value)),
  },
}

/** Where the runs are kept. */
export const storeFlags = {
  ...dirFlag,
  store: {
    ...text('store', 'Keep runs in PostgreSQL: its URL, or env:NAME for a variable that holds that'),
    coerce: (value: string | string[]) => storeUrlOf(text('store', '').coerce(value)),
  },
}

/** A URL on a command line can be read by other users, so it may be given by the name of a variable. */
export function storeUrlOf(given: string): string {
  const name = /^env:(\w+)$/.exec(given)?.[1]
  const url = name === undefined ? given : process.env[name]
  if (!url) throw new Refusal('usage', `the variable ${name} is not set. Put the store's URL in it.`)
  return url
}

/** For a command that works only on a runs folder: refuses `--store`, and says what to do instead. */
export function noStoreFlag(advice: string): { store: Flag & { hidden: true; coerce(): never } } {
  const coerce = (): never => {
    throw new Error(`This command works only on a runs folder, not with --store. ${advice}`)
  }
  return { store: { ...text('store', ''), hidden: true, coerce } }
}

export const parkFlag = {
  park: { type: 'boolean', describe: 'End as waiting, and not hold the process, when nothing is left but to wait' },
} as const

export const otlpFlag = {
  otlp: { type: 'boolean', describe: 'Send spans to the collector at $OTEL_EXPORTER_OTLP_ENDPOINT' },
} as const

export const onChangedFlag = {
  'on-changed': {
    ...text('on-changed', 'Whether finished steps stand if the flow has changed their inputs [default: refuse]'),
    choices: ['refuse', 'keep'],
    coerce: (value: string | string[]) => text('on-changed', '').coerce(value) as 'refuse' | 'keep',
  },
}

/** The `--tag` pairs as an object, if there are any. */
export function tagsOf({ tag }: { tag?: string[] }): Record<string, string> | undefined {
  return tag && Object.fromEntries(tag.map((pair) => splitPair(pair, '--tag KEY=VALUE')))
}

/** The flags of every command that runs a flow. */
export const runningFlags = {
  model: text('model', 'PROVIDER:ID, or scripted:FILE'),
  'base-url': text('base-url', "The URL of that model's server"),
  workspace: text('workspace', 'The folder that commands and file tools work in'),
  ...storeFlags,
  quiet: { type: 'boolean', alias: 'q', describe: 'Print only the result, or why there is none' },
  verbose: { type: 'boolean', alias: 'v', describe: "Also print inputs, outputs and the model's text as it streams" },
} as const

/** Splits `KEY=VALUE` at its first `=`. */
export function splitPair(pair: string, usage: string): [string, string] {
  const at = pair.indexOf('=')
  if (at < 1) throw new Refusal('usage', `"${pair}" has no name and value. Write ${usage}.`)
  return [pair.slice(0, at), pair.slice(at + 1)]
}

export const jsonFlag = { json: { type: 'boolean', describe: 'Print JSON' } } as const

export const runArgument = {
  type: 'string',
  describe: "An id, a prefix of one, or a journal's path [default: the newest run]",
} as const

/** A command whose handler's arguments are typed by its builder. */
export function command<Args>(module: CommandModule<object, Args>): CommandModule<object, Args> {
  return module
}
