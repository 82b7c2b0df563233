import fs from 'node:fs'
import { Refusal } from '../errors.js'
import { age, plural } from '../formats/numbers.js'
import type { Removal } from '../prune/index.js'
import { STATUSES, storeFor } from '../run/index.js'
import { command, repeated, storeFlags, tagsOf, text } from './flags.js'
import { displayPath, statusCell } from './format.js'
import { remoteOptions } from './remote/index.js'
import { paint, printResult, Screen, type Line } from './screen.js'
import { table, type Cell } from './table.js'

const UNIT_SECONDS: Record<string, number> = { s: 1, min: 60, h: 3600, d: 86_400 }
const REMOVABLE = STATUSES.filter((status) => !['running', 'waiting', 'remote'].includes(status))

export const pruneCommand = command({
  command: 'prune [runs..]',
  describe: 'Remove runs, with their worktrees and private refs',
  builder: (yargs) =>
    yargs
      .positional('runs', {
        type: 'string',
        array: true,
        describe: "Ids, sweeps' names, or 'PREFIX*' for all that begin so",
      })
      .options({
        'older-than': text('older-than', 'Only runs with no record in this long, such as 30min, 12h or 7d'),
        status: { ...repeated('Only runs with this status'), choices: REMOVABLE },
        tag: repeated('KEY=VALUE: only runs with this tag'),
        yes: { type: 'boolean', describe: 'Remove them without asking' },
        ...storeFlags,
      }),

  async handler(args) {
    const { runs = [], olderThan, status: statuses, yes = false } = args
    const tags = tagsOf(args)
    if (runs.includes('') || (runs.length === 0 && olderThan === undefined && !statuses && !tags)) {
      throw new Refusal('usage', "say which runs to remove: by id, --older-than, --status or --tag, or '*' for all.")
    }
    const idleSeconds = olderThan === undefined ? undefined : secondsIn(olderThan)
    const { Census, finishEarlierPrune, planPrune, removeRuns } = await import('../prune/index.js')
    const screen = new Screen()
    const { confirm } = remoteOptions({})
    const census = new Census(await storeFor(args))
    if (yes || confirm) finishEarlierPrune(census.store)

    const { removals, kept } = await planPrune(census, { runs, statuses, tags, idleSeconds })
    if (removals.length > 0) printResult(table(['ID', 'STATUS', 'IDLE', 'ALSO REMOVES'], removals.map(rowOf)))
    screen.print(...warningsOf(removals), ...kept.map(({ id, reason }) => keptLine(id, reason)))
    if (kept.some(({ wasNamed }) => wasNamed)) process.exitCode = 1
    if (removals.length === 0) return screen.print('There is nothing to remove.')

    if (!yes) {
      if (!confirm) throw new Refusal('usage', 'nothing was removed, since there is no terminal to ask at. Add --yes.')
      if (!(await confirm(`Remove ${plural(removals.length, 'run')} for good?`)))
        return screen.print('Nothing was removed.')
    }
    const left = await removeRuns(
      census,
      removals.map(({ run }) => run),
    )
    screen.print(...[...left].map(([id, reason]) => keptLine(id, reason)))
    screen.print(`Removed ${plural(removals.length - left.size, 'run')}.`)
    if (left.size > 0) process.exitCode = 1
  },
})

/** `m` is refused, since it could be minutes or months. */
function secondsIn(given: string): number {
  const [, number, unit = ''] = /^(\d+(?:\.\d+)?) ?(s|min|h|d)$/.exec(given) ?? []
  const size = UNIT_SECONDS[unit]
  if (size !== undefined) return Number(number) * size
  throw new Refusal('usage', `--older-than is "${given}". Give a number with s, min, h or d, such as 7d.`)
}

function rowOf({ run, leftovers: { worktrees, repositories, checkouts } }: Removal): Cell[] {
  const refs = repositories.flatMap((each) => each.refs).length
  const folders = [...worktrees.map(({ folder }) => folder).filter((folder) => fs.existsSync(folder)), ...checkouts]
  const also = [...folders.map(displayPath), ...(refs > 0 ? [plural(refs, 'private ref')] : [])]
  return [run.id, statusCell(run.status), age(run.activeAt), also.join(', ')]
}

function warningsOf(removals: Removal[]): Line[] {
  const losses = removals.flatMap((each) => each.losses)
  const sweeps = new Set(removals.flatMap(({ run }) => run.sweep ?? []))
  return [
    ...losses.map(({ place, what }) => paint('yellow', `! Work would be lost in ${displayPath(place)}: ${what}`)),
    ...[...sweeps].map((name) => `If sweep ${name} is run again, it will run the removed inputs again.`),
  ]
}

function keptLine(id: string, reason: string): Line {
  return `Keeping ${id}: ${reason}.`
}
