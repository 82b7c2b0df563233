import { unconfirmedNote } from '../envelope.js'
import { count, dollars, duration } from '../formats/numbers.js'
import { compare, type Comparison, type Divergence } from '../inspect/index.js'
import { namedRun } from '../run/index.js'
import { command, storeFlags, jsonFlag } from './flags.js'
import { paint, diffLines, printJson, printResult, type Line } from './screen.js'
import { table } from './table.js'

const runArgument = {
  type: 'string',
  demandOption: true,
  describe: "An id, a prefix of one, or a journal's path",
} as const

export const diffCommand = command({
  command: 'diff <first> <second>',
  describe: 'Show where two runs diverge, and the difference in cost',
  builder: (yargs) =>
    yargs
      .positional('first', runArgument)
      .positional('second', runArgument)
      .options({ ...storeFlags, ...jsonFlag }),

  async handler({ first, second, dir, store, json }) {
    const [a, b] = [await namedRun(first, { dir, store }), await namedRun(second, { dir, store })]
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
    printResult([...where, '', ...spendLines(comparison)])
  },
})

function headline(divergence: Divergence, [a, b]: Comparison['runs']): string {
  if (divergence.step === null) return `The runs diverge at the flow's ${divergence.in}.`
  if (divergence.in !== 'presence') return `The runs diverge at the ${divergence.in} of step ${divergence.step}.`
  return `The runs diverge at step ${divergence.step}, which only ${divergence.a === undefined ? b : a} has.`
}

function spendLines({ runs, spend: { a, b, difference } }: Comparison): Line[] {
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
    spend.unconfirmed ? paint('dim', `${runs[at]}, ${unconfirmedNote(spend)}`) : [],
  )
  const rows = table(
    ['', ...runs, 'DIFFERENCE'],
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
