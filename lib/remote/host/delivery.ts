// Makes a run directory from a payload. The host does not yet own the run: its journal is kept separately until it is
// claimed.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { createInterface } from 'node:readline'
import { z } from 'zod'
import { Refusal } from '../../errors.js'
import { maskText } from '../../formats/secrets.js'
import { applyLocalSettings, checkoutStateSchema, commitSchema, localSettingsSchema } from '../../git/index.js'
import { chunksOf, writeDurably } from '../../journal.js'
import { newMark, ProcessTree } from '../../process/index.js'
import { createRunFolder, handoffsOf, journalOf, loadFlow, loadRun } from '../../run/index.js'
import { inheritedFrom, withToolchains } from '../../sandbox/index.js'
import { handoffCommandsIn } from '../../steps/index.js'
import {
  ARTIFACTS,
  bundlesIn,
  fileEntrySchema,
  FLOW_BUNDLE,
  placeArtifacts,
  stateIn,
  unpack,
  writeFileEntry,
} from '../payload/index.js'
import { checkOutFromCache } from './git-cache.js'
import { addressSchema, RemoteRunDir } from './run-dir.js'

export const deliverySchema = addressSchema.extend({
  root: z.string(),
  files: z.array(fileEntrySchema),
  project: commitSchema,
  /** The flow's repository, if it is not the workspace's. */
  flow: z.object({ project: commitSchema, code: checkoutStateSchema }).optional(),
  habits: localSettingsSchema,
  env: z.record(z.string(), z.string()),
})

type Delivery = z.infer<typeof deliverySchema>

/** The connection that a delivery arrives on. */
interface Sender {
  bytes: (size: number) => AsyncIterable<Buffer>
  note: (message: string) => void
  hangUp: () => AbortSignal
}

/** Receives a payload and prepares its workspace. If that fails, nothing is left behind. */
export async function receiveDelivery(request: Delivery, sender: Sender): Promise<void> {
  const runDir = new RemoteRunDir(request)
  const payload = path.join(runDir.home, 'incoming')
  fs.mkdirSync(runDir.watchFolder, { recursive: true })
  fs.chmodSync(runDir.home, 0o700)
  try {
    for (const file of request.files) await writeFileEntry(payload, file, sender.bytes(file.size))
    await prepareWorkspace(runDir, payload, request, sender.hangUp(), sender.note)
    writeDurably(runDir.arriving, chunksOf(journalOf(payload)))
    fs.rmSync(payload, { recursive: true })
  } catch (error) {
    discard(runDir)
    throw error
  }
}

/** Removes a run directory whose run the host never came to own. */
export function discard(runDir: RemoteRunDir): void {
  if (!runDir.hasArrived) fs.rmSync(runDir.home, { recursive: true, force: true, maxRetries: 3 })
}

async function prepareWorkspace(
  runDir: RemoteRunDir,
  payload: string,
  { root, project, flow, habits: localSettings, env }: Delivery,
  signal: AbortSignal,
  note: (line: string) => void,
): Promise<void> {
  const { records, read } = await loadRun(payload)
  const handoff = handoffsOf(records).at(-1)
  if (handoff?.dir !== runDir.dir)
    throw new Refusal('bad_parcel', 'the delivered journal does not point to this run directory.')

  const { code, links } = stateIn(payload)
  const repository = await checkOutFromCache(
    root,
    { project, code, runId: runDir.id },
    bundlesIn(payload),
    runDir.workspace,
  )
  await applyLocalSettings(repository, localSettings)
  if (flow) {
    const bundles = [path.join(payload, FLOW_BUNDLE)].filter((file) => fs.existsSync(file))
    await checkOutFromCache(root, { ...flow, runId: runDir.id }, bundles, runDir.flow)
    // So the flow finds the packages that the set-up installs.
    fs.symlinkSync('workspace/node_modules', path.join(runDir.home, 'node_modules'))
  }

  const commands = handoffCommandsIn(records, read)
  fs.mkdirSync(handoff.workspace, { recursive: true })
  placeArtifacts(path.join(payload, ARTIFACTS), links, handoff.workspace)
  fs.rmSync(path.join(payload, ARTIFACTS), { recursive: true, force: true })
  unpack(payload, createRunFolder(runDir.dir, runDir.id))

  Object.assign(process.env, env)
  if (handoff.setup !== undefined) await setUp(handoff.setup, handoff.workspace, signal, note)
  for (const { id, command, cwd } of commands) {
    note(`Preparing for ${id}`)
    await setUp(
      command,
      path.resolve(handoff.workspace, cwd),
      signal,
      note,
      `step ${id} cannot run here, for the reason printed above`,
    )
  }
  process.chdir(handoff.workspace)
  await loadFlow(handoff.flow)
}

async function setUp(
  command: string,
  cwd: string,
  signal: AbortSignal,
  note: (line: string) => void,
  what = command,
): Promise<void> {
  if (!fs.existsSync(cwd)) throw new Refusal('setup_failed', `${cwd} was not sent, though a step works in it.`)
  const mark = newMark()
  const env = { ...withToolchains(inheritedFrom(process.env), cwd), [mark]: '1' }
  const child = spawn('sh', ['-c', command], { cwd, env, detached: true, stdio: ['ignore', 'pipe', 'pipe'], signal })
  const outputs = [child.stdout, child.stderr].map((input) => createInterface({ input }))
  const closed = outputs.map((lines) => once(lines, 'close'))
  for (const lines of outputs) lines.on('line', (line) => note(`  ${maskText(line)}`))
  try {
    await once(child, 'exit')
  } finally {
    // No watchdog would ever stop what the command left running.
    await new ProcessTree(mark).end(1)
  }
  await Promise.all(closed)
  if (child.exitCode === 0) return
  throw new Refusal('setup_failed', `the set-up ended with ${child.exitCode ?? child.signalCode}: ${what}`)
}
