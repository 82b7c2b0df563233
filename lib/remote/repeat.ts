// A handoff that died after its run had changed hands is finished by giving the same command again.
import fs from 'node:fs'
import { digestOf } from '../formats/digest.js'
import { Repository } from '../git/index.js'
import { DEFAULT_DIR, journalOf, planRun, runExists, runFolder, type HostOptions } from '../run/index.js'
import { readKnown, type Known } from './away.js'
import type { Leaving } from './departure.js'

/** The run, if an earlier try has handed it to this target. Another new run under the same id is refused. */
export async function earlierTry(options: Leaving, target: string, terminal: HostOptions): Promise<Known | undefined> {
  const { run, id, dir = DEFAULT_DIR } = options
  if (run === undefined && (id === undefined || !fs.existsSync(journalOf(runFolder(dir, id))))) return undefined
  const known = await readKnown(run ?? id, dir)
  if (known.away?.target !== target) return undefined

  if (run === undefined) {
    const { header, away } = known
    const { settings, input } = await planRun(
      options.flow,
      { ...options, id: undefined },
      { ...terminal, baseUrl: options.baseUrl },
    )
    const head = await (await Repository.containing(settings.workspace)).head()
    const isSameCode = options.dirty === 'snapshot' || head === away.handoff.commit
    const then = [header.flow, header.envelope_id, header.model, header.input]
    const now = [settings.flow, settings.envelope_id, settings.model, input?.json]
    if (!isSameCode || digestOf(then) !== digestOf(now)) throw runExists(settings.dir, known.id)
  }
  options.onNote?.(
    `Run ${known.id} is already on ${target}, so nothing is sent. If it has started there, it is left as it is: ` +
      '"remote resume" takes answers and other changes.',
  )
  return known
}
