import path from 'node:path'
import { z } from 'zod'
import type { Json } from '../formats/json.js'
import { checkOptions, commandWord, currentStep, parentId, runStep, titleOf, type JournalRecord } from '../run/index.js'

interface HandoffCommand {
  id: string
  command: string
  cwd: string
}

const KIND = 'on_handoff'

const commandSchema = z.object({ command: commandWord.min(1), cwd: z.string() })

/**
 * Names a shell command that must succeed on a host, in this step's workspace, before the run is handed to that host.
 * It holds until the enclosing step has finished. This call only journals it.
 */
export async function onHandoff(name: string, command: string): Promise<void> {
  const { run, inherited } = currentStep()
  const output = { command, cwd: path.relative(run.settings.workspace, inherited.workspace) }
  checkOptions(commandSchema, output, titleOf('onHandoff', name))
  // As an input, an edited command would stop a resume.
  await runStep({ name, kind: KIND, input: null, body: () => output })
}

/** The commands of `onHandoff` that still hold. Each `cwd` is relative to the run's workspace. */
export function handoffCommandsIn(records: readonly JournalRecord[], read: (json: Json) => unknown): HandoffCommand[] {
  const steps = records.filter((record) => record.type === 'step')
  const finished = new Set(steps.flatMap(({ id, error }) => (error === undefined ? id : [])))
  return steps
    .filter(({ id, kind }) => kind === KIND && !finished.has(parentId(id) ?? ''))
    .map(({ id, output = null }) => ({ id, ...commandSchema.parse(read(output)) }))
}
