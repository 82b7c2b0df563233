import os from 'node:os'
import { Refusal } from '../../errors.js'

/** Fills in `%h` and its kind, and `${NAME}`. */
export function expand(text: string, tokens: Record<string, string>): string {
  const all: Record<string, string> = { ...tokens, '%': '%', d: os.homedir(), u: localUser(), l: os.hostname() }
  return text.replace(/%(.)|\$\{(\w+)\}/g, (whole, token?: string, variable?: string) => {
    const value = token === undefined ? process.env[variable ?? ''] : all[token]
    if (value !== undefined) return value
    throw new Refusal('ssh_config', `~/.ssh/config: Stepbook has no value for ${whole} in "${text}". Write it out.`)
  })
}

export function localUser(): string {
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
