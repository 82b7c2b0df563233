import { command, jsonFlag } from '../flags.js'
import { explain } from '../report.js'
import { printJson, printResult, Screen } from '../screen.js'
import { table } from '../table.js'

export const listCommand = command({
  command: 'list',
  describe: 'List the targets',
  builder: (yargs) => yargs.options(jsonFlag),

  async handler({ json }) {
    const { listTargets } = await import('../../remote/index.js')
    const damaged: Error[] = []
    const targets = listTargets((error) => damaged.push(error))
    const screen = new Screen()

    if (json) printJson(targets.map(({ hostKey, ...rest }) => ({ ...rest, ...(hostKey && { host_key: hostKey }) })))
    else if (targets.length > 0) {
      const rows = targets.map(({ name, host, user = '', port = '', hostKey, root = '', slurm }) => {
        return [name, slurm ? `${host} (Slurm)` : host, user, String(port), hostKey ? 'pinned' : 'known_hosts', root]
      })
      printResult(table(['NAME', 'HOST', 'USER', 'PORT', 'HOST KEY', 'ROOT'], rows))
    } else if (damaged.length === 0) {
      screen.print('There are no targets. Add one with: stepbook remote add NAME --host HOST')
    }
    screen.print(...damaged.flatMap(explain))
  },
})
