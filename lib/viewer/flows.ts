import { fork } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { z } from 'zod'
import { loadEnvelope, type LoadedEnvelope } from '../envelope.js'
import { Refusal } from '../errors.js'
import { suggest } from '../formats/phrases.js'
import { capsOf } from '../inspect/index.js'
import { defaultFlow } from '../run/index.js'
import { envelopesIn } from '../setup/index.js'
import { realPathInside } from './real-path.js'
import type { FlowForm, Json } from './api-types.js'

const LOAD_SECONDS = 60
const reportSchema = z.object({ schema: z.json().optional(), error: z.string().optional() })

/** The flows that the page may launch. Each is named by its envelope's path in the folder. */
export class Flows {
  constructor(readonly folder: string | undefined) {
    if (folder !== undefined && !fs.statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
      throw new Refusal('usage', `--flows: ${folder} is not a folder. Name the one that holds your flows.`)
    }
  }

  names(): string[] {
    const { folder } = this
    if (folder === undefined) return []
    const files = envelopesIn(folder).filter((file) => realPathInside(folder, file) !== undefined)
    return files.map((file) => path.relative(folder, file)).sort()
  }

  /** The files of a flow, both of which must really lie in the folder. */
  async find(name: string): Promise<{ flow: string; envelope: string; loaded: LoadedEnvelope }> {
    const { folder } = this
    if (folder === undefined) throw new Refusal('no_such_flow', 'to launch flows, start "serve" with --flows DIR.')
    const names = this.names()
    if (!names.includes(name)) {
      throw new Refusal('no_such_flow', `there is no envelope "${name}" under ${folder}.${suggest(name, names)}`)
    }
    const envelope = path.resolve(folder, name)
    const loaded = await loadEnvelope(envelope)
    const flow = defaultFlow(loaded)
    if (realPathInside(folder, flow) === undefined) {
      throw new Refusal('bad_flow', `the flow of ${name} is ${flow}, which is missing or not under ${folder}.`)
    }
    return { flow, envelope, loaded }
  }

  async form(name: string): Promise<FlowForm> {
    const { flow, loaded } = await this.find(name)
    return { name, caps: capsOf(loaded.envelope), model: loaded.envelope.model, schema: await schemaOf(flow) }
  }
}

/** Importing a flow runs its code, so a process of its own does that. It also sees the file as it is now. */
function schemaOf(flow: string): Promise<Json | undefined> {
  const child = fork(new URL('../bundle/schema-process.js', import.meta.url), [flow], {
    execArgv: [],
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    timeout: LOAD_SECONDS * 1000,
    killSignal: 'SIGKILL',
  })
  return new Promise((resolve, reject) => {
    child.on('message', (message) => {
      const { schema, error } = reportSchema.safeParse(message).data ?? {}
      child.kill('SIGKILL')
      if (error === undefined) resolve(schema)
      else reject(new Refusal('bad_flow', error))
    })
    child.on('error', reject).on('close', () => {
      reject(
        new Refusal(
          'bad_flow',
          `${flow} ended its process, or hung, while it was loaded. Test it with "stepbook check".`,
        ),
      )
    })
  })
}
