import { unconfirmedNote } from '../envelope.js'
import { codeOf, Refusal } from '../errors.js'
import { count, dollars, duration } from '../formats/numbers.js'
import { compare, type Comparison, type Divergence } from '../inspect/index.js'
import { namedRun, storeFor, type LoadedRun, type StoreOptions } from '../run/index.js'
import { command, storeFlags, jsonFlag, text } from './flags.js'
import { paint, diffLines, printJson, printResult, type Line } from './screen.js'
import { table } from './table.js'

const runArgument = {
  type: 'string',
  demandOption: true,
  describe: "An id, a prefix of one, or a journal's path. With --path, a sweep's name",
} as const

const pathFlag = {
  path: text('path', 'Compare two sweeps by the number or boolean at this path in their outputs, such as score'),
}

export const diffCommand = command({
  command: 'diff <first> <second>',
  describe: 'Show where two runs diverge, or how two sweeps score, and the difference in cost',
  builder: (yargs) =>
    yargs
      .positional('first', runArgument)
      .positional('second', runArgument)
      .options({ ...pathFlag, ...storeFlags, ...jsonFlag }),

  async handler({ first, second, path, dir, store, json }) {
    if (path !== undefined) return diffSweeps([first, second], path, { dir, store }, json)
    const [a, b] = [await runNamed(first, { dir, store }), await runNamed(second, { dir, store })]
    const comparison = compare(a, b)
    if (json) return printJson(comparison)

    const { parting: divergence, runs } = comparison
    const { diffOf } = await import('../formats/diff.js')
    const where = divergence
      ? [
          headline(divergence, runs),
          ...diffLines(diffOf({ label: runs[0], value: divergence.a }, { label: runs[1], value: divergence.b })),
        ]
      : ['The runs took the same steps, with the same inputs and results.']
    printResult([...where, '', ...spendLines(runs, comparison.spend)])
  },
})

async function diffSweeps(sweeps: [string, string], path: string, where: StoreOptions, json = false): Promise<void> {
  const { compareSweeps } = await import('../sweep/index.js')
  const comparison = await compareSweeps(await storeFor(where), sweeps, path)
  if (json) return printJson(comparison)
  const { sweepDiffLines } = await import('./sweep/diff-lines.js')
  printResult([...sweepDiffLines(comparison), '', ...spendLines(sweeps, comparison.spend)])
}

/** A sweep's name is a prefix of all its runs' ids, and "give more of the id" would be the wrong advice. */
async function runNamed(given: string, where: StoreOptions): Promise<LoadedRun> {
  try {
    return await namedRun(given, where)
  } catch (error) {
    if (codeOf(error) !== 'no_such_run') throw error
    const { sweepsAmong } = await import('../sweep/index.js')
    if (!sweepsAmong(await (await storeFor(where)).ids()).includes(given)) throw error
    const advice = 'To compare two sweeps, name a value in their outputs, as in --path score.'
    throw new Refusal('no_such_run', `${given} is a sweep, and not one run. ${advice}`)
  }
}

function headline(divergence: Divergence, [a, b]: Comparison['runs']): string {
  if (divergence.step === null) return `The runs diverge at the flow's ${divergence.in}.`
  if (divergence.in !== 'presence') return `The runs diverge at the ${divergence.in} of step ${divergence.step}.`
  return `The runs diverge at step ${divergence.step}, which only ${divergence.a === undefined ? b : a} has.`
}

function spendLines(names: [string, string], { a, b, difference }: Comparison['spend']): Line[] {
  const rowOf = (
    label: string,
    key: Exclude<keyof typeof a, 'unconfirmed'>,
    format: (value: number) => string,
  ): string[] => {
    const shown = (value: number | null): string => (value === null ? 'unknown' : format(Math.abs(value)))
    const change = difference[key]
    return [label, shown(a[key]), shown(b[key]), (change ? (change > 0 ? '+' : '-') : '') + shown(change)]
  }
  const notes = [a, b].flatMap((spend, at) =>
    spend.unconfirmed ? paint('dim', `${names[at]}, ${unconfirmedNote(spend)}`) : [],
  )
  const rows = table(
    ['', ...names, 'DIFFERENCE'],
    [
      rowOf('rounds', 'rounds', count),
      rowOf('tool calls', 'tool_calls', count),
      rowOf('input tokens', 'input_tokens', count),
      rowOf('output tokens', 'output_tokens', count),
      rowOf('cost', 'usd', dollars),
      rowOf('time', 'seconds', duration),
    ],
  )
  return [...rows, ...notes]
}
