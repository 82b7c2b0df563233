import { loadEnvelope } from '../envelope.js'
import { Refusal } from '../errors.js'
import { maskText, secretsOf } from '../formats/secrets.js'
import { startRun } from '../run/index.js'
import { command, otlpFlag, runningFlags } from './flags.js'
import { runInForeground } from './foreground.js'
import { newRunFlags } from './run.js'
import { wrapFlow } from './wrap-flow.js'

const USAGE = 'stepbook wrap --envelope FILE -- COMMAND…'

const { envelope, id, snapshots } = newRunFlags
const flags = {
  envelope,
  id,
  snapshots,
  sandbox: { type: 'boolean', describe: 'Run the command in the sandbox [default: if the envelope has a "sandbox"]' },
  ...otlpFlag,
  ...runningFlags,
} as const

export const wrapCommand = command({
  command: 'wrap',
  describe: 'Run any program under an envelope, through a gateway to its model',
  builder: (yargs) => yargs.usage(USAGE).options(flags),

  async handler(args) {
    const { envelope, id, dir, store, model, workspace, baseUrl, snapshots } = args
    const argv = args._.slice(1).map(String)
    if (argv.length === 0) throw new Refusal('usage', `wrap needs a command. Write: ${USAGE}`)
    const secret = secretsOf().find((each) => argv.some((word) => maskText(word, [each]) !== word))
    if (secret) {
      const advice = 'Let the command read it from its environment. It is given a key for the model.'
      throw new Refusal('usage', `the command holds a secret, ${secret.mask}, and the journal would keep it. ${advice}`)
    }
    const { sandbox = (await loadEnvelope(envelope)).envelope.sandbox !== undefined } = args
    await runInForeground(args, (options, host) =>
      startRun(
        wrapFlow,
        { ...options, envelope, id, dir, store, model, workspace, snapshots, input: { argv, sandbox } },
        { ...host, baseUrl },
      ),
    )
  },
})
