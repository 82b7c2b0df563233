import { stringify } from '../inlined/yaml.js'
import { sha256 } from './digest.js'
import { toPlainJson } from './plain-json.js'

/** A value as YAML, for display: multi-line text keeps its line breaks. */
export function toYaml(value: unknown): string {
  if (value === undefined) return ''
  const plain: unknown = JSON.parse(
    toPlainJson(value, { bytes: (bytes) => `(${bytes.length} bytes, ${sha256(Buffer.from(bytes)).slice(0, 8)})` }),
  )
  return stringify(plain, { lineWidth: 0, aliasDuplicateObjects: false })
}
