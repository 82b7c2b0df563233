import { dollars } from '../formats/numbers.js'
import type { Finding } from '../setup/index.js'
import { command, jsonFlag, runningFlags, text } from './flags.js'
import { paint, printJson, printResult, type Line } from './screen.js'

export const doctorCommand = command({
  command: 'doctor',
  describe: 'Report on Node, git, the sandbox and which keys are set, or test a live model',
  builder: (yargs) =>
    yargs.options({
      model: text('model', 'PROVIDER:ID, to test with a few short calls. It spends at most $0.10 at a known price'),
      'base-url': { ...runningFlags['base-url'], implies: 'model' },
      ...jsonFlag,
    }),

  handler: ({ model, baseUrl, json = false }) =>
    model === undefined ? reportMachine(json) : reportModel(model, baseUrl, json),
})

async function reportMachine(json: boolean): Promise<void> {
  const report = await (await import('../setup/index.js')).checkMachine()
  if (json) return printJson(report)
  const { keys, ...parts } = report
  const namesOf = (isSet: boolean): string =>
    Object.keys(keys)
      .filter((name) => keys[name] === isSet)
      .join(', ') || 'none'
  const ofKeys = { ok: Object.values(keys).includes(true), detail: `set: ${namesOf(true)}` }
  printResult([...linesOf({ ...parts, keys: ofKeys }), paint('dim', `           not set: ${namesOf(false)}`)])
}

async function reportModel(model: string, baseUrl: string | undefined, json: boolean): Promise<void> {
  const report = await (await import('../setup/index.js')).checkModel(model, baseUrl)
  process.exitCode = report.ok ? 0 : 1
  if (json) return printJson(report)
  const { checks, stopped, warnings, spend } = report
  const cost = spend.usd === null ? 'at an unknown price' : `for ${dollars(spend.usd)}`
  printResult([
    ...linesOf(checks),
    ...warnings.map((warning) => paint('yellow', `! ${warning}`)),
    ...(stopped === undefined ? [] : [paint('red', `Stopped: ${stopped}`)]),
    paint('dim', `Spent ${spend.input_tokens} input and ${spend.output_tokens} output tokens, ${cost}.`),
  ])
}

function linesOf(findings: Record<string, Finding>): Line[] {
  const width = Math.max(...Object.keys(findings).map(({ length }) => length)) + 2
  return Object.entries(findings).map(([name, { ok, detail }]) => [
    ok ? paint('green', '✓ ') : paint('yellow', '! '),
    name.replace('_', ' ').padEnd(width),
    detail,
  ])
}
