import fs from 'node:fs'
import { codeOf } from '../../errors.js'
import { streamFileOf } from '../../metering/index.js'
import type { Delta } from '../../providers/index.js'
import type { Said } from '../api-types.js'
import { realPathInside } from '../real-path.js'

/** What has come so far of the reply to a model step that is running. */
export function streamedReply(folder: string, id: string): Said[] {
  const said: Said[] = []
  // The last line may still be being written.
  for (const line of contentOf(folder, id).split('\n').slice(0, -1)) {
    const { type, text } = JSON.parse(line) as Delta
    const role = type === 'text' ? 'assistant' : 'reasoning'
    const last = said.at(-1)
    if (last?.role === role) last.text += text
    else said.push({ type: 'said', role, text })
  }
  return said
}

function contentOf(folder: string, id: string): string {
  const file = realPathInside(folder, streamFileOf(folder, id))
  try {
    return file === undefined ? '' : fs.readFileSync(file, 'utf8')
  } catch (error) {
    // The reply has just ended.
    if (codeOf(error) === 'ENOENT') return ''
    throw error
  }
}
