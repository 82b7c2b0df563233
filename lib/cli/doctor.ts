import { command, jsonFlag } from './flags.js'
import { paint, printJson, printResult, type Line } from './screen.js'

export const doctorCommand = command({
  command: 'doctor',
  describe: 'Report on Node, git, the sandbox, and which keys are set',
  builder: (yargs) => yargs.options(jsonFlag),

  async handler({ json }) {
    const report = await (await import('../setup/doctor.js')).examine()
    if (json) return printJson(report)
    const { keys, ...parts } = report
    const namesOf = (isSet: boolean): string =>
      Object.keys(keys)
        .filter((name) => keys[name] === isSet)
        .join(', ') || 'none'
    const line = (ok: boolean, name: string, detail: string): Line => [
      ok ? paint('green', '✓ ') : paint('yellow', '! '),
      name.padEnd(9),
      detail,
    ]
    printResult([
      ...Object.entries(parts).map(([name, { ok, detail }]) => line(ok, name, detail)),
      line(Object.values(keys).includes(true), 'keys', `set: ${namesOf(true)}`),
      paint('dim', `           not set: ${namesOf(false)}`),
    ])
  },
})
