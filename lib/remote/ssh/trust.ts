import { Refusal } from '../../errors.js'
import { fingerprintOf, parseHostKey } from '../host-key.js'
import type { RemoteOptions } from '../options.js'
import { listTargets, saveTarget, targetFile, type Target } from '../targets.js'
import { appendKnownHost, readKnownHosts, type KnownKey } from './known-hosts.js'
import type { Hop } from './route.js'

const HOW_TO_CHECK = 'To see its true fingerprints, run this on it: for f in /etc/ssh/*.pub; do ssh-keygen -lf $f; done'

/** Decides which keys a machine may show. `target` is given for the target itself, and not for a jump host. */
export class Trust {
  private readonly known: KnownKey[]
  private readonly revoked: KnownKey[]

  constructor(
    private readonly hop: Hop,
    private readonly target?: Target,
  ) {
    const { known, revoked } = readKnownHosts([...hop.userKnownHosts, ...hop.globalKnownHosts], hop.knownAs)
    const pin = target && pinOf(target)
    this.known = pin ? [pin] : known
    this.revoked = revoked
  }

  get keys(): string[] {
    return this.known.map(({ key }) => key)
  }

  accepts(key: string): boolean {
    return this.keys.includes(key) && !this.revoked.some((each) => each.key === key)
  }

  /** Accepts a new key, if none is known and a person confirms it. Otherwise refuses it. */
  async confirmOrRefuse(key: string, confirm: RemoteOptions['confirm']): Promise<void> {
    const shows = `${this.hop.label} shows the host key ${fingerprintOf(key)}`
    const revoked = this.revoked.find((each) => each.key === key)
    if (revoked) {
      const advice = 'Nothing was sent. The machine needs a new host key.'
      throw new Refusal('host_key_changed', `Refused: ${shows}, which ${revoked.place} revokes. ${advice}`)
    }
    if (this.known.length > 0) throw changed(shows, this.known)

    const question = `For the first time, ${shows}.\n${HOW_TO_CHECK}\nTrust this key from now on?`
    if ((await confirm?.(question)) !== true) throw this.unknown(shows, key, confirm !== undefined)
    this.known.push({ key, place: 'the answer just given' })
    this.remember(key)
  }

  private remember(hostKey: string): void {
    const saved = this.target && savedAs(this.target)
    const [file] = this.hop.userKnownHosts
    if (saved) saveTarget({ ...saved, hostKey: saved.hostKey ?? hostKey })
    else if (!this.target && file) appendKnownHost(file, this.hop.knownAs, hostKey)
  }

  private unknown(shows: string, key: string, wasAsked: boolean): Refusal {
    const written = this.target
      ? `put "host_key": "${key}" in ${targetFile(this.target.name)}`
      : `add the line "${this.hop.knownAs} ${key}" to ${this.hop.userKnownHosts[0] ?? 'a UserKnownHostsFile'}`
    const lines = [
      `Refused: ${shows}, which ${wasAsked ? 'was not confirmed' : 'is not known'}. Nothing was sent.`,
      HOW_TO_CHECK,
      `If one matches, confirm it by running this again on a terminal, or ${written}`,
    ]
    return new Refusal('host_key_unknown', lines.join('\n'))
  }
}

function changed(shows: string, known: KnownKey[]): Refusal {
  const lines = [
    `Refused: ${shows}, which is not the one expected. Nothing was sent.`,
    ...known.map(({ key, place }) => `  ${place} has ${fingerprintOf(key)}`),
    'Either the machine was rebuilt, or another is answering in its place.',
    HOW_TO_CHECK,
    'If the new key is among them, replace the old one yourself.',
  ]
  return new Refusal('host_key_changed', lines.join('\n'))
}

/** A key that was confirmed since this target was read counts too, so that a reconnection does not ask again. */
function pinOf(target: Target): KnownKey | undefined {
  const saved = savedAs(target)?.hostKey
  const text = target.hostKey ?? saved
  if (text === undefined) return undefined
  const key = parseHostKey(text)
  if (!key) throw new Refusal('bad_target', `The host key of ${target.name} is malformed. Give it as "TYPE BASE64".`)
  return { key, place: key === saved ? targetFile(target.name) : 'the target' }
}

function savedAs({ name, host, port }: Target): Target | undefined {
  return listTargets().find((saved) => saved.name === name && saved.host === host && saved.port === port)
}
