import fs from 'node:fs'
import path from 'node:path'
import { loadEnvelope } from '../envelope.js'
import { messageOf, Refusal } from '../errors.js'
import { suggest } from '../formats/phrases.js'
import { loadScript, providerOf, VENDORS } from '../providers/index.js'
import { defaultFlow, defaultModel, loadFlow } from '../run/index.js'

const ENVELOPE_NAME = /^(.+\.)?envelope\.json$/

/** The result of checking one envelope or flow. */
interface Finding {
  /** The envelope and its flow, as far as they are known. */
  files: string[]
  error?: string
}

/** Loads envelopes, their flows and their scripts. A flow's module is imported, and its function is not called. */
export async function check(paths: string[], envelope: string | undefined): Promise<Finding[]> {
  const given = paths.length === 0 ? [envelope ?? '.'] : paths
  const files = given.flatMap((each) =>
    fs.existsSync(each) && fs.statSync(each).isDirectory() ? envelopesIn(each) : each,
  )
  if (files.length === 0) throw new Refusal('nothing_to_check', `there is no envelope.json in ${given.join(', ')}.`)

  const findings: Finding[] = []
  for (const file of files) findings.push(await (file.endsWith('.json') ? checkPair(file) : checkPair(envelope, file)))
  return findings
}

async function checkPair(envelope: string | undefined, flow?: string): Promise<Finding> {
  const found = (): string[] => [envelope, flow].flatMap((file) => (file === undefined ? [] : path.resolve(file)))
  try {
    const loaded = envelope === undefined ? undefined : await loadEnvelope(envelope)
    flow ??= loaded && defaultFlow(loaded)
    if (flow !== undefined) await loadFlow(flow)
    await checkModel(loaded && defaultModel(loaded))
    return { files: found() }
  } catch (error) {
    return { files: found(), error: messageOf(error) }
  }
}

/** Needs no API key, so that it can run where there is none. */
async function checkModel(model: string | undefined): Promise<void> {
  if (model === undefined) return
  const provider = providerOf(model)
  if (provider === 'scripted') await loadScript(model.slice(provider.length + 1))
  else if (!VENDORS.has(provider)) {
    throw new Refusal(
      'unknown_provider',
      `the model "${model}" has no known provider.${suggest(provider, [...VENDORS.keys(), 'scripted'])}`,
    )
  }
}

/** The envelopes in a folder and those under it, except for hidden folders and installed packages. */
export function envelopesIn(folder: string): string[] {
  return fs
    .readdirSync(folder, { withFileTypes: true })
    .filter(({ name }) => !name.startsWith('.') && name !== 'node_modules')
    .flatMap((entry) => {
      const file = path.join(folder, entry.name)
      if (entry.isDirectory()) return envelopesIn(file)
      return ENVELOPE_NAME.test(entry.name) ? file : []
    })
}
