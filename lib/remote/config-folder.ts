import os from 'node:os'
import path from 'node:path'

/** Where the user's own settings live. */
export function configFolder(): string {
  const base = process.env.XDG_CONFIG_HOME ?? ''
  return path.join(path.isAbsolute(base) ? base : path.join(os.homedir(), '.config'), 'stepbook')
}
