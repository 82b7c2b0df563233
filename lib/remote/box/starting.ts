import fs from 'node:fs'
import { Refusal } from '../../errors.js'
import { assertOwnedHere, readLazily } from '../../run/index.js'
import { ticketOf } from '../slurm/ticket.js'
import { launcherOf } from './launcher.js'
import type { Requests, Standing } from './protocol.js'
import { refusalOf } from './refusal.js'
import { standingOf } from './standing.js'
import type { Stay } from './stay.js'
import { until } from './until.js'

/** A runner that takes longer to load its flow and replay its journal is left to it. */
const PATIENCE_SECONDS = 60

/** Starts a stay's run under a watchdog, and waits to see that it has not been turned down. */
export async function start(stay: Stay, request: Requests['start']): Promise<Standing> {
  const { seconds, revisions, mirror, env, onlyFirst, slurm } = request
  assertOwnedHere(await readLazily(stay.folder), stay.folder)
  const before = await settledStanding(stay)
  if (before.status === 'completed' || (onlyFirst && before.status !== 'not_started')) return before
  if (before.status === 'running') {
    throw new Refusal('locked', `run ${stay.id} is running. Let it end, or stop it with "remote kill ${stay.id}".`)
  }

  const launcher = launcherOf(stay, slurm)
  const size = (): number => fs.statSync(stay.journal).size
  const sizeBefore = size()
  const deadline = new Date(Date.now() + seconds * 1000).toISOString()
  await launcher.start(stay, { deadline, revisions, mirror }, env)
  // A job may wait for days, so its status must tell of a refusal.
  if (ticketOf(stay)) return { ...(await standingOf(stay)), deadline }
  const isDecided = await until(async () => size() > sizeBefore || !(await launcher.isActive(stay)), PATIENCE_SECONDS)
  if (isDecided && size() <= sizeBefore) throw refusalOf(stay)
  return { ...(await standingOf(stay)), deadline }
}

/** How a run stands. If it has ended, this waits for its watchdog, which may have a last upload to make. */
export async function settledStanding(stay: Stay): Promise<Standing> {
  const standing = await standingOf(stay)
  if (standing.status === 'running') return standing
  await until(async () => !(await launcherOf(stay).isActive(stay)) || (await standingOf(stay)).status === 'running')
  return standingOf(stay)
}
