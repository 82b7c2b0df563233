import { displayPath } from './format.js'
import { command, jsonFlag, text } from './flags.js'
import { paint, printJson, printResult, Screen, type Line } from './screen.js'

export const checkCommand = command({
  command: 'check [paths..]',
  describe: 'Load flows and envelopes without running them',
  builder: (yargs) =>
    yargs
      .positional('paths', {
        type: 'string',
        array: true,
        describe: 'Envelopes, flows, or folders to look in [default: .]',
      })
      .options({ envelope: text('envelope', 'The envelope of the flows that are named'), ...jsonFlag }),

  async handler({ paths = [], envelope, json }) {
    new Screen().captureOutput()
    const findings = await (await import('../setup/index.js')).check(paths, envelope)
    if (findings.some(({ error }) => error !== undefined)) process.exitCode = 2
    if (json) return printJson(findings)
    printResult(
      findings.map(({ files, error }): Line => {
        const names = files.map(displayPath).join(', ')
        return error === undefined
          ? [paint('green', '✓ '), names]
          : [paint('red', '✗ '), `${names}\n${error.replace(/^/gm, '  ')}`]
      }),
    )
  },
})
