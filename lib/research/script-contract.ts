import path from 'node:path'
import { StepbookError } from '../errors.js'
import { suggest } from '../formats/phrases.js'
import { validate } from '../formats/validate.js'
import { exec, step, z, type StepOptions } from '../index.js'
import { readResult, type ResultFile } from './contract/result.js'
import { commandLine, failureOf, type Outcome } from './contract/violation.js'
import { jsonSchemaOf } from './data/cells.js'

/** Removes a file, then execs the script. They are one command, so that a resume after a crash repeats both. */
const REMOVE_THEN_EXEC = ['/bin/sh', '-c', 'rm -rf -- "$0" && exec "$@"']

const FORMATS: Record<string, string> = {
  '.json': 'JSON that fits this JSON Schema',
  '.jsonl': 'JSON Lines, one object a line. The list of those objects fits this JSON Schema',
  '.csv': 'CSV with a header line. The list of its rows fits this JSON Schema',
}

type FlagValues = Record<string, string | number>

/** How scripts are called, and what they must write. */
export interface ContractDefinition<Value> {
  /** The entry points, by name, each a program and its arguments. They run in this order. */
  scripts: Record<string, readonly string[]>
  /** Every script gets each as `--NAME VALUE`. One that has no `value` here is given to `run`. */
  flags?: Record<string, { about: string; value?: string | number }>
  /** Without one, the scripts need only exit with 0. */
  result?: ResultFile<Value>
  /** For each script. */
  timeoutSeconds: number
}

/** What `scriptContract` returns. */
export interface Contract<Value> {
  /** The contract in words, for every prompt that asks for code. */
  readonly text: string
  /** Runs the scripts in the sandbox, as a step. A broken contract is a result, not an error. */
  run(
    name: string,
    flags?: FlagValues,
    options?: Pick<StepOptions, 'workspace' | 'sandbox' | 'env'>,
  ): Promise<Outcome<Value>>
}

const definitionSchema = z.strictObject({
  scripts: z
    .record(z.string(), z.array(z.string(), 'it must be a list, such as ["python3", "train.py"]').min(1))
    .refine((scripts) => Object.keys(scripts).length > 0, 'it must name a script'),
  flags: z
    .record(
      z.string().regex(/^\w[\w-]*$/),
      z.strictObject({ about: z.string(), value: z.union([z.string(), z.number()]).optional() }),
      'it must map names, with no leading dashes, to { about, value }',
    )
    .optional(),
  result: z
    .strictObject({
      file: z
        .string()
        .refine((file) => path.extname(file) in FORMATS, 'it must end in .json, .jsonl or .csv')
        .refine((file) => !path.isAbsolute(file) && !file.split('/').includes('..'), 'it must be inside the workspace'),
      schema: z.instanceof(z.ZodType, { error: 'it must be a zod schema' }),
    })
    .optional(),
  timeoutSeconds: z.number('it must be a number of seconds').positive(),
})

/** One definition of how scripts are called and what they must write, which both tells a model and checks its work. */
export function scriptContract<Value = null>(definition: ContractDefinition<Value>): Contract<Value> {
  validate(definitionSchema, definition, { code: 'bad_option', placeOf: () => 'scriptContract' })
  return {
    text: textOf(definition),
    run: (name, flags = {}, { workspace, sandbox, env } = {}) =>
      step(name, flagArgs(definition, flags), (words) => runScripts(definition, words), {
        group: true,
        workspace,
        sandbox,
        env,
      }),
  }
}

async function runScripts<Value>(definition: ContractDefinition<Value>, flags: string[]): Promise<Outcome<Value>> {
  const { scripts, result, timeoutSeconds } = definition
  for (const [index, [name, command]] of Object.entries(scripts).entries()) {
    const argv = [...command, ...flags]
    const prefix = index === 0 && result ? [...REMOVE_THEN_EXEC, result.file] : []
    const ended = await exec(name, [...prefix, ...argv], { sandbox: true, timeoutSeconds })
    const failure = failureOf(argv, ended, timeoutSeconds)
    if (failure) return failure
  }
  if (!result) return { ok: true, value: null as Value }
  return step('read-result', result.file, (_file, { workspace }) => readResult(workspace, result))
}

function flagArgs({ flags = {} }: ContractDefinition<unknown>, given: FlagValues): string[] {
  const open = Object.keys(flags).filter((name) => flags[name]?.value === undefined)
  const unknown = Object.keys(given).find((name) => !open.includes(name))
  if (unknown)
    throw new StepbookError(
      'bad_option',
      `the contract has no flag "${unknown}" for run() to set.${suggest(unknown, open)}`,
    )
  return Object.entries(flags).flatMap(([name, { value = given[name] }]) => {
    if (value === undefined) throw new StepbookError('bad_option', `the flag "${name}" has no value. Give it to run().`)
    return [`--${name}`, String(value)]
  })
}

function textOf({ scripts, flags = {}, result, timeoutSeconds }: ContractDefinition<unknown>): string {
  const usage = Object.entries(flags).map(([name, { about, value }]) => ({
    words: [`--${name}`, String(value ?? name.toUpperCase().replaceAll('-', '_'))],
    about,
  }))
  return [
    '## Script contract',
    'A harness runs these commands in order, in a sandbox, from the root of the project:',
    Object.values(scripts)
      .map((command) => `    ${commandLine([...command, ...usage.flatMap(({ words }) => words)])}`)
      .join('\n'),
    usage.map(({ words, about }) => `- \`${words.join(' ')}\`: ${about}`).join('\n'),
    `Each must exit with 0 within ${timeoutSeconds} seconds.${result ? ` ${describeResult(result)}` : ''}`,
  ]
    .filter(Boolean)
    .join('\n\n')
}

function describeResult({ file, schema }: ResultFile<unknown>): string {
  return (
    `\`${file}\` is deleted before the first, and must exist after the last, with no NaN or infinity. ` +
    `It is ${FORMATS[path.extname(file)]}:\n\n    ${JSON.stringify(jsonSchemaOf(schema))}`
  )
}
