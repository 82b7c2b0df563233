import { Refusal } from '../../errors.js'
import { command, text } from '../flags.js'
import { Screen } from '../screen.js'
import { slurmFlags, slurmSettingsOf } from './slurm-flags.js'

export const addCommand = command({
  command: 'add <name>',
  describe: 'Save a machine as a target',
  builder: (yargs) =>
    yargs.positional('name', { type: 'string', demandOption: true, describe: 'What to call it' }).options({
      host: { ...text('host', 'A host name, an address, or an alias from ~/.ssh/config'), demandOption: true },
      user: text('user', 'The user to log in as'),
      port: text('port', 'The SSH port'),
      key: text('key', "A private key's file [default: the usual files, and the agent]"),
      'host-key': text('host-key', 'The only host key to accept, as "TYPE BASE64"'),
      root: text('root', "The folder there for Stepbook's files"),
      ...slurmFlags,
    }),

  async handler(args) {
    const { name, host, user, port, key, hostKey, root } = args
    const slurm = slurmSettingsOf(args)
    if (port !== undefined && !/^\d+$/.test(port)) throw new Refusal('usage', `--port is "${port}". Give a number.`)
    const { addTarget, fingerprintOf, targetFile } = await import('../../remote/index.js')
    const added = addTarget({
      name,
      host,
      user,
      port: port === undefined ? port : Number(port),
      key,
      hostKey,
      root,
      slurm,
    })
    new Screen().print(
      `Saved ${name} in ${targetFile(name)}.`,
      added.hostKey
        ? `It must show the host key ${fingerprintOf(added.hostKey)}.`
        : 'Its host key must be in known_hosts, or be confirmed on a terminal at the first connection.',
    )
  },
})
