import { hash } from 'node:crypto'
import os from 'node:os'
import { Refusal } from '../../errors.js'
import { jumpsIn, parseJump, type HostConfig } from './config.js'

export type Tokens = Record<'%' | 'C' | 'd' | 'h' | 'i' | 'j' | 'k' | 'L' | 'l' | 'n' | 'p' | 'r' | 'u', string>

/** What `%h` and its kind stand for, as ssh_config(5) defines them. */
export function tokensOf(alias: string, config: HostConfig): Tokens {
  const [l, u] = [os.hostname(), localUser()]
  const h = (config.hostname?.[0] ?? alias).toLowerCase()
  const p = config.port?.[0] ?? '22'
  const r = config.user?.[0] ?? u
  const j = parseJump(jumpsIn(config).at(-1) ?? '')?.host ?? ''
  return {
    ...{ '%': '%', h, j, l, p, r, u },
    C: config.hash ?? hash('sha1', l + h + p + r + j),
    d: os.homedir(),
    i: String(process.getuid?.() ?? ''),
    k: config.hostkeyalias?.[0]?.toLowerCase() ?? alias,
    L: l.replace(/\..*/, ''),
    n: alias,
  }
}

/** Fills in tokens and `${NAME}`. */
export function expand(text: string, tokens: Record<string, string>): string {
  return text.replace(/%(.)|\$\{(\w+)\}/g, (whole, token?: string, variable?: string) => {
    const value = token === undefined ? process.env[variable ?? ''] : tokens[token]
    if (value !== undefined) return value
    throw new Refusal('ssh_config', `~/.ssh/config: Stepbook has no value for ${whole} in "${text}". Write it out.`)
  })
}

function localUser(): string {
  try {
    return os.userInfo().username
  } catch {
    // A container may run as a user who has no entry in /etc/passwd.
    return process.env.USER ?? ''
  }
}

export function withHome(file: string): string {
  return file.replace(/^~(?=\/|$)/, () => os.homedir())
}
