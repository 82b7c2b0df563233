import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import ssh2 from 'ssh2'
import { codeOf, Refusal } from '../../../errors.js'
import { sha256 } from '../../../formats/digest.js'
import { syncFolder, writeDurably } from '../../../journal.js'
import type { Lambda, SshKey } from './api.js'

export interface KeyPair {
  private: string
  /** `TYPE BASE64` */
  public: string
}

export function newKeyPair(): KeyPair {
  // One pair in 256 comes out malformed.
  for (;;) {
    const pair = ssh2.utils.generateKeyPairSync('ed25519')
    if (publicOf(pair.private) === contentOf(pair.public)) return { ...pair, public: contentOf(pair.public) }
  }
}

/** The public half of the key in this file, which is made on first use. */
export function loginKey(file: string): string {
  if (!fs.existsSync(file)) createKey(file)
  const key = publicOf(fs.readFileSync(file, 'utf8'))
  if (key) return key
  throw new Refusal('bad_key', `${file} is not an SSH key without a passphrase. Move it away, and a new one is made.`)
}

/** The name that the account has for this key, which is registered if need be. No other key is touched. */
export async function registerKey(lambda: Lambda, key: string, signal: AbortSignal): Promise<string> {
  const nameIn = (keys: SshKey[]): string | undefined =>
    keys.find(({ public_key }) => contentOf(public_key) === key)?.name
  const keys = await lambda.keys(signal)
  try {
    return nameIn(keys) ?? (await lambda.addKey({ name: freeName(keys, key), public_key: key }, signal)).name
  } catch (error) {
    // The answer to an earlier attempt may have been lost, or another process may have got there first.
    const name = nameIn(await lambda.keys(signal))
    if (name === undefined) throw error
    return name
  }
}

/** A link never replaces a file, so two first uses end up with the same key. */
function createKey(file: string): void {
  const temporary = `${file}.${randomBytes(4).toString('hex')}`
  writeDurably(temporary, newKeyPair().private)
  try {
    fs.linkSync(temporary, file)
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error
  } finally {
    fs.rmSync(temporary)
  }
  syncFolder(path.dirname(file))
}

function freeName(keys: readonly SshKey[], key: string): string {
  const plain = `stepbook-${os.hostname().replace(/\..*/, '')}`.slice(0, 48)
  return keys.some(({ name }) => name === plain) ? `${plain}-${sha256(key).slice(0, 12)}` : plain
}

function publicOf(privateKey: string): string | undefined {
  const key = ssh2.utils.parseKey(privateKey)
  return key instanceof Error ? undefined : `${key.type} ${key.getPublicSSH().toString('base64')}`
}

/** A public key without its comment. */
function contentOf(line: string): string {
  return line.trim().split(/\s+/).slice(0, 2).join(' ')
}
