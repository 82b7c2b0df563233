import { createHmac } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { parseHostKey } from '../host-key.js'
import { matchesAny } from './patterns.js'

export interface KnownKey {
  key: string
  /** Where it is written, for a person to find. */
  place: string
}

/** The keys that these files list for a host, and those that they revoke, for whichever host. */
export function readKnownHosts(files: readonly string[], name: string): { known: KnownKey[]; revoked: KnownKey[] } {
  const entries = files.flatMap((file) =>
    contentOf(file)
      .split('\n')
      .flatMap((line, index) => {
        const [, marker, hosts = '', rest = ''] = /^(?:@(\S+)\s+)?([^#\s]\S*)\s+(.*)/.exec(line.trim()) ?? []
        const key = parseHostKey(rest)
        return key ? [{ marker, hosts, key, place: `${file}:${index + 1}` }] : []
      }),
  )
  return {
    known: entries.filter(({ marker, hosts }) => !marker && covers(hosts, name)),
    revoked: entries.filter(({ marker }) => marker === 'revoked'),
  }
}

/** Adds a line, and changes no other. */
export function appendKnownHost(file: string, name: string, key: string): void {
  fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 })
  const lineBreak = /[^\n]$/.test(contentOf(file)) ? '\n' : ''
  fs.appendFileSync(file, `${lineBreak}${name} ${key}\n`, { mode: 0o600 })
}

function covers(hosts: string, name: string): boolean {
  if (!hosts.startsWith('|1|')) return matchesAny(hosts.toLowerCase().split(','), name)
  const [salt = '', digest] = hosts.slice(3).split('|')
  return createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === digest
}

function contentOf(file: string): string {
  return fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : ''
}
