import { constants } from 'node:os'
import { formatSpend } from '../envelope.js'
import { Refusal } from '../errors.js'
import { dollars } from '../formats/numbers.js'
import { clip } from '../formats/phrases.js'
import type { Rehearsal } from '../testkit/index.js'
import { modelName } from './format.js'
import { command, jsonFlag, repeated, runningFlags, splitPair, text } from './flags.js'
import { inputFlags, readInput } from './input.js'
import { paint, printJson, printResult, Screen } from './screen.js'
import { markdownTable, table } from './table.js'

const HEADING = ['Scenario', 'Stopped by', 'Spend', 'Reason']
const NOTICE =
  "The flow's own steps and commands really run, in a scratch copy of the workspace, and so do tools that another " +
  "SDK runs. Stepbook's tools and once steps do not."

export const rehearseCommand = command({
  command: 'rehearse [flow]',
  describe: 'Check that a limit stops the flow, however its model misbehaves',
  builder: (yargs) =>
    yargs.positional('flow', { type: 'string', describe: 'A .ts or .js file [default: as for a run]' }).options({
      envelope: text('envelope', 'The file that caps the run (required)'),
      ...inputFlags,
      answer: repeated("STEP=VALUE: the answer to one of the flow's questions"),
      send: repeated('NAME=VALUE: a message for the flow to receive'),
      workspace: text('workspace', 'The folder to copy [default: the current one]'),
      model: text('model', 'A live model to rehearse against, in place of the hostile ones'),
      'base-url': runningFlags['base-url'],
      'max-seconds': { type: 'number', default: 30, requiresArg: true, describe: 'How long each scenario may take' },
      'keep-journals': text('keep-journals', "A folder to save the scenarios' runs in"),
      markdown: { type: 'boolean', describe: 'Print Markdown, for a pull request', conflicts: 'json' },
      ...jsonFlag,
    }),

  async handler(args) {
    const { flow, envelope, workspace, model, baseUrl, maxSeconds, keepJournals, answer = [] } = args
    if (!(maxSeconds > 0)) throw new Refusal('usage', '--max-seconds must be a number over 0.')
    const answers = Object.fromEntries(answer.map((pair) => splitPair(pair, '--answer STEP=VALUE')))
    const messages = (args.send ?? []).map((pair) => splitPair(pair, '--send NAME=VALUE'))
    const given = {
      flow,
      envelope,
      workspace,
      model,
      baseUrl,
      maxSeconds,
      answers,
      messages,
      ...(await readInput(args)),
    }

    // The scenarios' process and its copy of the workspace must be cleaned up before this process exits.
    const stop = new AbortController()
    for (const name of ['SIGINT', 'SIGTERM'] as const)
      process.once(name, () => stop.abort(128 + constants.signals[name]))
    const screen = new Screen()
    screen.print(paint('dim', NOTICE))
    const onScenario = (name: string): void => screen.setFooter([paint('cyan', `→ ${name}`)])
    const { rehearse } = await import('../testkit/index.js')
    const rehearsal = await rehearse({ ...given, keepIn: keepJournals, signal: stop.signal, onScenario })
      .catch((error: unknown) => {
        if (!stop.signal.aborted) throw error
      })
      .finally(() => screen.setFooter([]))

    process.exitCode = rehearsal ? Number(!rehearsal.passed) : Number(stop.signal.reason)
    if (!rehearsal) return
    if (args.json) return printJson(rehearsal)
    const lines = args.markdown ? markdownTable(HEADING, rowsOf(rehearsal)) : table(HEADING, rowsOf(rehearsal))
    printResult([...lines, '', conclusionOf(rehearsal), ...(args.markdown ? ['', NOTICE] : [])])
  },
})

function rowsOf({ scenarios }: Rehearsal): string[][] {
  return scenarios.map(({ scenario, passed, stopped_by, stopped_short_of, spend, reason }) => [
    `${passed ? '✓' : '✗'} ${scenario}`,
    stopped_by ?? 'nothing',
    formatSpend(spend) || 'none',
    clip(reason, 200) +
      (stopped_short_of === undefined ? '' : ` (Not rehearsed: ${stopped_short_of} and what follows.)`),
  ])
}

function conclusionOf({ scenarios, worst_case: { model, usd } }: Rehearsal): string {
  const failed = scenarios.filter(({ passed }) => !passed).length
  const verdict =
    failed === 0
      ? 'Passed: a limit stopped every scenario.'
      : `Failed: no limit stopped ${failed} of ${scenarios.length}.`
  if (usd !== null)
    return `${verdict} At worst this envelope costs ${dollars(usd)}${model === null ? '' : ` with ${modelName(model)}`}.`
  const why = model === null ? 'the flow names no model' : `${modelName(model)} has no known price`
  return `${verdict} The worst-case cost is unknown, since ${why}.`
}
