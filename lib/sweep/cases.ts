import { messageOf, Refusal } from '../errors.js'
import { suggest } from '../formats/phrases.js'
import { loadStoredRun, type RunSpend, type RunStore, type Status } from '../run/index.js'

/** The end of a member's id: the hash of its input, and which repeat of that input it is. */
const SUFFIX = /-([0-9a-f]{12})(?:-(\d+))?$/

/** One run of a sweep, as it is stored. */
export interface Case {
  run: string
  /** The hash of the input as it was given, which a change to the schema's defaults does not alter. */
  digest: string
  repeat: number
  input?: unknown
  status: Status | 'damaged'
  output?: unknown
  reason?: string
  spend?: RunSpend
}

/** Reads every run of a sweep that has begun. */
export async function casesOf(store: RunStore, sweep: string): Promise<Case[]> {
  const ids = (await store.ids()).sort()
  const cases: Case[] = []
  for (const run of runsAmong(ids, sweep)) {
    const [, digest = '', repeat = 1] = SUFFIX.exec(run) ?? []
    const identity = { run, digest, repeat: Number(repeat) }
    try {
      const { header, status, history, read } = await loadStoredRun(store, run)
      if (header.sweep !== sweep) continue
      const { output, reason } = history.end ?? {}
      cases.push({ ...identity, input: read(header.input), status, output: read(output), reason, spend: history.spend })
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      cases.push({ ...identity, status: 'damaged', reason: messageOf(error) })
    }
  }
  if (cases.length > 0) return cases.sort((x, y) => x.repeat - y.repeat)
  const hint = suggest(sweep, sweepsAmong(ids)) || ' Check --dir.'
  throw new Refusal('no_such_sweep', `there is no sweep "${sweep}" in ${store.location}.${hint}`)
}

/** Those of these ids that are of one sweep's runs. */
export function runsAmong(ids: readonly string[], sweep: string): string[] {
  return ids.filter((id) => SUFFIX.test(id) && id.replace(SUFFIX, '') === sweep)
}

/** The names of the sweeps that runs with these ids belong to. */
export function sweepsAmong(ids: readonly string[]): string[] {
  return [...new Set(ids.filter((id) => SUFFIX.test(id)).map((id) => id.replace(SUFFIX, '')))]
}
