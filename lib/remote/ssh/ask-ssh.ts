// Has OpenSSH resolve a host's configuration, with `ssh -G`. That connects to nothing.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import os from 'node:os'
import { text } from 'node:stream/consumers'
import { messageOf, StepbookError } from '../../errors.js'
import { clip } from '../../formats/phrases.js'
import { trustedEnv, trustedProgram } from '../../process/index.js'
import { isKeyword, type Destination, type HostConfig } from './config.js'

const OPTIONS = [
  // Keeps the default keys out of the list, so that it holds only those that the user has named.
  'IdentityFile=none',
  // Shows whether this version fills in tokens before it prints paths, and if so what `%C` is.
  'ControlPath=%C',
  // On Debian, batch mode changes the default of ServerAliveInterval.
  'BatchMode=no',
]

/** Returns nothing if there is no `ssh`, and its complaint if it fails. */
export async function askSsh(
  file: string,
  { host, user, port, jump }: Destination,
  signal?: AbortSignal,
): Promise<HostConfig | string | undefined> {
  // A model may have written to the project, whose node_modules/.bin is on the PATH under npx. The root, where a
  // watchdog runs, is no project.
  const tainted = [process.cwd()].filter((folder) => folder !== '/')
  const ssh = trustedProgram('ssh', tainted)
  if (!ssh) return undefined

  const given = Object.entries({ '-l': user, '-p': port, '-J': jump }).filter(([, value]) => value)
  const args = ['-TG', '-F', file, ...OPTIONS.map((option) => `-o${option}`), ...given.flat().map(String), '--', host]
  const child = spawn(ssh, args, { env: trustedEnv(tainted), stdio: ['ignore', 'pipe', 'pipe'], signal })
  const stderr = text(child.stderr).catch(() => '')
  let complaint: string
  try {
    // This does not wait for stderr to end, since a daemon that `Match exec` has started may keep it open.
    const [printed] = await Promise.all([text(child.stdout), once(child, 'exit')])
    if (child.exitCode === 0) return configIn(printed)
    complaint = clip((await stderr).trim().replace(/\s*\n/g, '; '), 500) || 'it gave no reason'
  } catch (error) {
    signal?.throwIfAborted()
    complaint = messageOf(error)
  } finally {
    child.stderr.destroy()
  }
  if (!complaint.includes('Could not resolve host')) return complaint
  throw new StepbookError('unreachable', `Cannot reach ${host}: ${complaint}. Check CanonicalDomains in ${file}.`)
}

function configIn(printed: string): HostConfig {
  const config: HostConfig = {}
  for (const [, keyword = '', value = ''] of printed.matchAll(/^(\w+) (.*)$/gm)) {
    if (keyword === 'controlpath' && value !== '%C') config.hash = value
    if (!isKeyword(keyword)) continue
    // A list of files is printed without quotes, so a space counts as a separator only before the start of a path.
    const words = keyword.endsWith('knownhostsfile') ? value.split(/ (?=[/~%$]|\.\.?\/)/) : [value]
    config[keyword] = [...(config[keyword] ?? []), ...words]
  }
  if (config.hash === undefined) return config
  return {
    ...config,
    identityagent: config.identityagent?.map(unexpanded),
    userknownhostsfile: config.userknownhostsfile?.map(unexpanded),
  }
}

/**
 * Undoes what `ssh` has done to a path. It takes `~` from the account, where Stepbook takes it from HOME. If the two
 * differ, the account's home is kept only for a file that is there alone, and never for the default ones.
 */
function unexpanded(file: string): string {
  const [theirs, ours] = [`${os.userInfo().homedir}/`.replace('//', '/'), `${os.homedir()}/`]
  const rest = file.slice(theirs.length)
  const isMoved =
    file.startsWith(theirs) &&
    !file.startsWith(ours) &&
    (/^\.ssh\/known_hosts2?$/.test(rest) || fs.existsSync(ours + rest) || !fs.existsSync(file))
  return (isMoved ? ours + rest : file).replaceAll('%', '%%')
}
