// Makes a stay from a parcel. The run does not yet belong to the box: its journal waits aside until it is claimed.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { createInterface } from 'node:readline'
import { Refusal } from '../../errors.js'
import { maskText } from '../../formats/secrets.js'
import { applyLocalSettings } from '../../git/index.js'
import { chunksOf, writeDurably } from '../../journal.js'
import { newMark, ProcessTree } from '../../process/index.js'
import { createRunFolder, handoffsOf, JOURNAL_FILE, loadFlow, readLazily } from '../../run/index.js'
import { inheritedFrom, withToolchains } from '../../sandbox/index.js'
import { placeArtifacts } from '../parcel/artifacts.js'
import { writeListed } from '../parcel/files.js'
import { ARTIFACTS, bundlesIn, FLOW_BUNDLE, stateIn, unpack } from '../parcel/parcel.js'
import { checkOutFromCache } from './cache.js'
import type { Replies, Requests } from './protocol.js'
import type { Exchange } from './serve.js'
import { Stay } from './stay.js'

export async function takeDelivery(
  request: Requests['deliver'],
  exchange: Exchange<Replies['deliver']>,
): Promise<void> {
  const stay = new Stay(request)
  const parcel = path.join(stay.home, 'incoming')
  fs.mkdirSync(stay.watchFolder, { recursive: true })
  fs.chmodSync(stay.home, 0o700)
  try {
    for (const file of request.files) await writeListed(parcel, file, exchange.reader.bytes(file.size))
    await furnish(stay, parcel, request, exchange.hangUp(), exchange.note)
    writeDurably(stay.arriving, chunksOf(path.join(parcel, JOURNAL_FILE)))
    fs.rmSync(parcel, { recursive: true })
  } catch (error) {
    discard(stay)
    throw error
  }
}

/** Removes a stay whose run never came to belong to the box. */
export function discard(stay: Stay): void {
  if (!stay.hasArrived) fs.rmSync(stay.home, { recursive: true, force: true, maxRetries: 3 })
}

async function furnish(
  stay: Stay,
  parcel: string,
  { root, project, flow, habits, env }: Requests['deliver'],
  signal: AbortSignal,
  note: (line: string) => void,
): Promise<void> {
  const handoff = handoffsOf(await readLazily(parcel)).at(-1)
  if (handoff?.dir !== stay.dir) throw new Refusal('bad_parcel', 'the journal that came does not lead here.')

  const { code, links } = stateIn(parcel)
  const repository = await checkOutFromCache(root, { project, code, runId: stay.id }, bundlesIn(parcel), stay.workspace)
  await applyLocalSettings(repository, habits)
  if (flow) {
    const bundles = [path.join(parcel, FLOW_BUNDLE)].filter((file) => fs.existsSync(file))
    await checkOutFromCache(root, { ...flow, runId: stay.id }, bundles, stay.flow)
    // So the flow finds the packages that the set-up installs.
    fs.symlinkSync('workspace/node_modules', path.join(stay.home, 'node_modules'))
  }

  fs.mkdirSync(handoff.workspace, { recursive: true })
  placeArtifacts(path.join(parcel, ARTIFACTS), links, handoff.workspace)
  fs.rmSync(path.join(parcel, ARTIFACTS), { recursive: true, force: true })
  unpack(parcel, createRunFolder(stay.dir, stay.id))

  Object.assign(process.env, env)
  if (handoff.setup !== undefined) await setUp(handoff.setup, handoff.workspace, signal, note)
  process.chdir(handoff.workspace)
  await loadFlow(handoff.flow)
}

async function setUp(command: string, cwd: string, signal: AbortSignal, note: (line: string) => void): Promise<void> {
  const mark = newMark()
  const env = { ...withToolchains(inheritedFrom(process.env), cwd), [mark]: '1' }
  const child = spawn('sh', ['-c', command], { cwd, env, detached: true, stdio: ['ignore', 'pipe', 'pipe'], signal })
  const outputs = [child.stdout, child.stderr].map((input) => createInterface({ input }))
  const closed = outputs.map((lines) => once(lines, 'close'))
  for (const lines of outputs) lines.on('line', (line) => note(`  ${maskText(line)}`))
  try {
    await once(child, 'exit')
  } finally {
    // No watchdog would ever end what it left running.
    await new ProcessTree(mark).end(1)
  }
  await Promise.all(closed)
  if (child.exitCode === 0) return
  throw new Refusal('setup_failed', `the set-up ended with ${child.exitCode ?? child.signalCode}: ${command}`)
}
