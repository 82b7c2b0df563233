// A sweep keeps no state of its own. Its name follows from its flow, and each run's id from that name and the run's
// input, so a later call finds the journals again however the file of inputs has been reordered or extended.
import path from 'node:path'
import { Refusal } from '../errors.js'
import { digestOf } from '../formats/digest.js'
import { applySets, flowDigest, planFlow, planInput, prepareModels, type RunPlan, type Settings } from '../run/index.js'
import { withCap } from './capped-envelope.js'
import { readInputs } from './inputs.js'

export interface SweepOptions {
  flow?: string
  envelope?: string
  /** The path of a file with one JSON input on each line. */
  inputs: string
  /** Keys and typed values to lay over every input. */
  sets: [string, string][]
  name?: string
  dir?: string
  model?: string
  baseUrl?: string
  workspace?: string
  snapshots?: boolean
  /** The most that all of its runs may spend together. */
  maxUsd?: number
}

export interface Sweep {
  name: string
  /** What its new runs are started with. The workspace is the one that theirs are made from. */
  settings: Settings
  members: Member[]
  maxUsd?: number
}

/** One input, and the run that it has or will have. */
export interface Member {
  line: number
  input: unknown
  plan: RunPlan & { sweep: string }
}

/** Checks the envelope, the flow, the model and every input. It writes nothing. */
export async function planSweep(options: SweepOptions): Promise<Sweep> {
  const { flow, envelope, dir, model, baseUrl, workspace, snapshots, sets, maxUsd } = options
  const common = await planFlow(flow, { envelope, dir, model, workspace, snapshots }, { baseUrl })
  const { name = nameOf(common.settings) } = options
  if (!/^\w[\w.-]{0,63}$/.test(name)) {
    throw new Refusal('bad_id', `"${name}" cannot be a sweep's name. Use up to 64 letters, digits, "_", "-" and ".".`)
  }
  if (maxUsd !== undefined) {
    common.settings = await withCap(common.settings, name, maxUsd)
    // Under a cap, a model with no price is refused.
    common.models = await prepareModels(common.settings, model, [])
  }

  const { settings, code } = common
  const version = flowDigest(settings.flow)
  const seen = new Map<string, number>()
  const members = await readInputs(options.inputs, async (value, line): Promise<Member> => {
    const input = applySets(value, sets, code.schema)
    const digest = digestOf(input).slice(0, 12)
    const repeat = (seen.get(digest) ?? 0) + 1
    seen.set(digest, repeat)
    const id = `${name}-${digest}${repeat > 1 ? `-${repeat}` : ''}`
    return { line, input, plan: { ...common, ...(await planInput(code, input)), id, sweep: name, flowDigest: version } }
  })
  return { name, settings, members, maxUsd }
}

/** Derived from the flow's path relative to the runs, which stays the same when a project is moved. */
function nameOf({ flow, dir }: Settings): string {
  const place = path.relative(path.dirname(dir), flow)
  const { name, dir: folder } = path.parse(place)
  const label = (name === 'flow' ? path.basename(folder) : name).replace(/\W+/g, '-').replace(/^-|-$/g, '')
  return `${label.slice(0, 24) || 'sweep'}-${digestOf(place).slice(0, 4)}`
}
