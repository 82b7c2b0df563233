import { constants } from 'node:os'
import { codeOf, Refusal } from '../../errors.js'
import { shellWord } from '../../formats/phrases.js'
import { command, text } from '../flags.js'
import { explain } from '../report.js'
import { exitNow, printJson, Screen } from '../screen.js'
import { remoteOptions } from './options.js'

export const GPU = 'a100, h100 or another GPU, cheapest, or an instance type'

/** The flags of both commands that rent a machine. */
export const rentingFlags = {
  'self-terminate': {
    type: 'boolean',
    describe: 'Have the rented machine end itself at the deadline too. This puts your API key on it',
  },
  'trust-first-key': {
    type: 'boolean',
    describe: 'If the rented machine ignores the host key that it is given, trust the first that it shows',
  },
} as const

export const spawnCommand = command({
  command: 'spawn',
  describe: 'Rent a GPU machine from Lambda Cloud, as a target',
  builder: (yargs) =>
    yargs.options({
      gpu: { ...text('gpu', GPU), demandOption: true },
      'max-hours': { ...text('max-hours', 'When to terminate it, in hours from now'), demandOption: true },
      name: text('name', 'Its name as a target [default: lambda- and a random part]'),
      ...rentingFlags,
    }),

  async handler({ gpu, maxHours, name, selfTerminate, trustFirstKey }) {
    const { spawnMachine } = await import('../../remote/index.js')
    await whileRenting(async (signal) => {
      const request = { gpu, maxHours: Number(maxHours), name, selfTerminate, trustFirstKey }
      const { target, instance, type, usd_per_hour, deadline } = await spawnMachine({
        ...remoteOptions({}),
        ...request,
        signal,
      })
      const { host, user, port, key = '' } = target
      new Screen().print(
        `${target.name} is ready, and bills until ${deadline} unless you end it sooner.`,
        `  Use it:  stepbook remote handoff --envelope FILE --target ${target.name}`,
        `  Log in:  ssh -i ${shellWord(key)} ${port === 22 ? '' : `-p ${port} `}${user}@${host}`,
        `  End it:  stepbook remote terminate ${target.name}`,
      )
      printJson({ name: target.name, instance, type, host, usd_per_hour, deadline })
    })
  },
})

/** Runs work that terminates its machine when its signal aborts. A second Ctrl-C leaves that to the watchdog. */
export async function whileRenting(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const screen = new Screen()
  const interruption = new AbortController()
  let signalCode: number | undefined
  for (const name of ['SIGINT', 'SIGTERM'] as const) {
    process.on(name, () => {
      signalCode = 128 + constants.signals[name]
      if (interruption.signal.aborted) {
        screen.print('Leaving it to the watchdog. See that nothing is billing with: stepbook remote ps')
        process.exitCode = signalCode
        exitNow()
      }
      screen.print('Stopping, and terminating whatever was rented.')
      interruption.abort(new Refusal('interrupted', 'it was interrupted.'))
    })
  }
  try {
    await work(interruption.signal)
  } catch (error) {
    if (codeOf(error) !== 'interrupted') throw error
    screen.print(...explain(error))
    process.exitCode = signalCode
  }
}
