// A host key is passed around as the text `TYPE BASE64`, in one spelling, so that keys compare with `===`.
import { hash } from 'node:crypto'
import type { ServerHostKeyAlgorithm } from 'ssh2'

/** The types of key that can be verified, best first: how many fields each has, and how it signs. */
const TYPES = new Map<string, { fields: number; algorithms: ServerHostKeyAlgorithm[] }>([
  ['ssh-ed25519', { fields: 2, algorithms: ['ssh-ed25519'] }],
  ['ecdsa-sha2-nistp256', { fields: 3, algorithms: ['ecdsa-sha2-nistp256'] }],
  ['ecdsa-sha2-nistp384', { fields: 3, algorithms: ['ecdsa-sha2-nistp384'] }],
  ['ecdsa-sha2-nistp521', { fields: 3, algorithms: ['ecdsa-sha2-nistp521'] }],
  ['ssh-rsa', { fields: 3, algorithms: ['rsa-sha2-512', 'rsa-sha2-256'] }],
])

/** The key in the line of a `.pub` file, without its comment, or nothing if it is not a whole key. */
export function parseHostKey(line: string): string | undefined {
  const [type = '', base64 = ''] = line.trim().split(/\s+/)
  const blob = Buffer.from(base64, 'base64')
  const fields = fieldsOf(blob)
  return fields.length === TYPES.get(type)?.fields && String(fields[0]) === type ? hostKeyFrom(blob) : undefined
}

/** The key that a server sent. */
export function hostKeyFrom(blob: Buffer): string {
  return `${String(fieldsOf(blob)[0])} ${blob.toString('base64')}`
}

/** The type and the fingerprint, the latter as `ssh-keygen -l` prints it. */
export function fingerprintOf(key: string): string {
  const [type, base64 = ''] = key.split(' ')
  return `${type} SHA256:${hash('sha256', Buffer.from(base64, 'base64'), 'base64').replace(/=+$/, '')}`
}

/** The algorithms to offer. Those of these keys come first, so that a server with several shows one that is known. */
export function algorithmsFor(known: readonly string[]): ServerHostKeyAlgorithm[] {
  const rank = (type: string): number => (known.some((key) => key.startsWith(`${type} `)) ? 0 : 1)
  return [...TYPES].sort(([a], [b]) => rank(a) - rank(b)).flatMap(([, { algorithms }]) => algorithms)
}

/** Each field follows its length. A blob that is cut short has none. */
function fieldsOf(blob: Buffer): Buffer[] {
  const fields: Buffer[] = []
  let at = 0
  while (at + 4 <= blob.length) {
    const end = at + 4 + blob.readUInt32BE(at)
    fields.push(blob.subarray(at + 4, end))
    at = end
  }
  return at === blob.length ? fields : []
}
