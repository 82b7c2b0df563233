import fs from 'node:fs'
import ssh2, { type AnyAuthMethod, type IdentityCallback, type ParsedKey } from 'ssh2'
import { messageOf, Refusal } from '../../errors.js'
import { shellWord } from '../../formats/phrases.js'
import { readTextSync } from '../../formats/text.js'
import type { Hop } from './route.js'
import { withHome } from './tokens.js'

const DEFAULT_FILES = ['~/.ssh/id_ed25519', '~/.ssh/id_ecdsa', '~/.ssh/id_rsa']

interface KeyFile {
  file: string
  /** The key, if it can sign without the agent. */
  key?: ParsedKey
  /** Why it cannot, and what to do about that. */
  problem?: string
  /** Whether a key of the agent's is this one. */
  is: (other: ParsedKey) => boolean
}

/** The keys to log in with, and the refusal for when none has worked. */
interface Identities {
  methods: AnyAuthMethod[]
  /** Takes what went wrong besides, such as an agent that did not answer. */
  refusal(problems: string[]): Refusal
}

/** A server allows only a few attempts, so the keys that the user named come before the rest of the agent's. */
export function identitiesFor({ label, user: username, keyFiles, identitiesOnly, agent }: Hop): Identities {
  const names = keyFiles.length > 0 ? keyFiles : DEFAULT_FILES.map(withHome).filter((file) => fs.existsSync(file))
  const files = [...new Set(names)].map(readKeyFile)
  const offered: string[] = []
  const fromAgent = (wanted: (key: ParsedKey) => boolean): AnyAuthMethod[] =>
    agent ? [{ type: 'agent', username, agent: new PartOfAgent(agent, wanted, offered) }] : []

  return {
    methods: [
      // Some servers, such as Tailscale's, know the caller already.
      { type: 'none', username },
      ...files.flatMap(({ key, is }): AnyAuthMethod[] =>
        key ? [{ type: 'publickey', username, key }] : fromAgent(is),
      ),
      ...(identitiesOnly ? [] : fromAgent((key) => !files.some(({ is }) => is(key)))),
    ],
    refusal(problems) {
      const lines = [
        ...files.map(({ file, problem }) => problem ?? `${file} was not accepted.`),
        agent
          ? `The agent had ${offered.length} ${offered.length === 1 ? 'key' : 'keys'} to offer.`
          : 'No agent is in use.',
        ...new Set(problems),
      ]
      const advice = `Check the user name, and name a key that is in that user's authorized_keys, with --key or IdentityFile. Passwords are not used.`
      return new Refusal(
        'ssh_auth',
        [`Could not log in to ${label}.`, ...lines.map((line) => `  ${line}`), advice].join('\n'),
      )
    },
  }
}

function readKeyFile(file: string): KeyFile {
  let text: string
  try {
    text = readTextSync(file)
  } catch (error) {
    return { file, problem: messageOf(error), is: () => false }
  }
  // A private key in OpenSSH's format holds its public half in the clear, even under a passphrase.
  const body = Buffer.from(text.replace(/-----.*-----/g, ''), 'base64')
  const publicText = fs.existsSync(`${file}.pub`) ? fs.readFileSync(`${file}.pub`, 'utf8') : text
  const is = (other: ParsedKey): boolean =>
    body.includes(other.getPublicSSH()) || publicText.includes(other.getPublicSSH().toString('base64'))

  const key = ssh2.utils.parseKey(text)
  if (!(key instanceof Error)) {
    if (key.isPrivateKey()) return { file, key, is }
    return { file, is, problem: `${file} is a public key. Name the private one, or add that to the agent.` }
  }
  const why = /encrypted/i.test(key.message + text) ? 'has a passphrase' : `cannot be used directly (${key.message})`
  return { file, is, problem: `${file} ${why}, so it works only through the agent: ssh-add ${shellWord(file)}` }
}

/** An agent that shows only some of its keys, and notes which. */
class PartOfAgent extends ssh2.OpenSSHAgent {
  constructor(
    socket: string,
    private readonly wanted: (key: ParsedKey) => boolean,
    private readonly offered: string[],
  ) {
    super(socket)
  }

  override getIdentities(callback: IdentityCallback<ParsedKey>): void {
    super.getIdentities((error, all = []) => {
      if (error) return callback(error)
      const keys = all.filter((key): key is ParsedKey => typeof key === 'object' && 'type' in key && this.wanted(key))
      this.offered.push(...keys.map(({ comment }) => comment))
      callback(null, keys)
    })
  }
}
