// Reads ~/.ssh/config. The library only parses here: its `compute` does not follow `Include`.
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import SSHConfig, { LineType, type Line } from 'ssh-config'
import { messageOf, Refusal } from '../../errors.js'
import { readTextSync } from '../../formats/text.js'
import { matches, matchesAny } from './patterns.js'

const KEYWORDS = [
  'connecttimeout',
  'globalknownhostsfile',
  'hostkeyalias',
  'hostname',
  'identitiesonly',
  'identityagent',
  'identityfile',
  'port',
  'proxycommand',
  'proxyjump',
  'serveralivecountmax',
  'serveraliveinterval',
  'user',
  'userknownhostsfile',
] as const
const DEEPEST_INCLUDE = 16

/** The words of each keyword that applies to a host. */
export type HostConfig = Partial<Record<(typeof KEYWORDS)[number], string[]>>

interface Directive {
  keyword: string
  words: string[]
  /** The lines under a `Host` or a `Match`. */
  body?: Directive[]
}

/** What the user's configuration says of a host. As in `ssh`, the first value wins, and identity files add up. */
export function configFor(alias: string, user?: string): HostConfig {
  const config: HostConfig = user === undefined ? {} : { user: [user] }

  function apply(directives: Directive[], file: string, depth: number): void {
    for (const { keyword, words, body } of directives) {
      if (body) {
        const applies = (): boolean => (keyword === 'host' ? matchesAny(words, alias) : meets(words, file))
        if (body.some(matters) && applies()) apply(body, file, depth)
      } else if (keyword === 'include') {
        if (depth === DEEPEST_INCLUDE) throw new Refusal('ssh_config', `${file}: Include goes in a circle. Break it.`)
        for (const included of words.flatMap(filesMatching)) apply(read(included), included, depth + 1)
      } else set(config, keyword, words)
    }
  }

  function meets([word, ...rest]: string[], file: string): boolean {
    if (word === undefined) return true
    const criterion = word.replace(/^!/, '').toLowerCase()
    const wanted = !word.startsWith('!')
    if (['all', 'final', 'canonical'].includes(criterion)) {
      return (criterion !== 'canonical') === wanted && meets(rest, file)
    }
    const subject = new Map([
      ['host', config.hostname?.[0]?.replaceAll('%h', alias) ?? alias],
      ['originalhost', alias],
      ['user', config.user?.[0] ?? localUser()],
      ['localuser', localUser()],
    ]).get(criterion)
    if (subject !== undefined) {
      return matchesAny(rest[0]?.split(',') ?? [], subject) === wanted && meets(rest.slice(1), file)
    }
    if (!meets(rest.slice(1), file)) return false
    const advice = `Put "originalhost !${alias},*" in that line, and the settings of ${alias} under "Host ${alias}".`
    throw new Refusal('ssh_config', `${file}: Stepbook cannot tell whether "Match ${criterion}" holds. ${advice}`)
  }

  for (const file of filesMatching('config')) apply(read(file), file, 0)
  return config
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

function set(config: HostConfig, word: string, words: string[]): void {
  const keyword = KEYWORDS.find((each) => each === word)
  // The two kinds of proxy are one setting.
  if (!keyword || (keyword.startsWith('proxy') && (config.proxyjump ?? config.proxycommand))) return
  if (keyword === 'identityfile') config.identityfile = [...(config.identityfile ?? []), ...words]
  else config[keyword] ??= words
}

function matters({ keyword }: Directive): boolean {
  return keyword === 'include' || KEYWORDS.some((each) => each === keyword)
}

function read(file: string): Directive[] {
  const text = readTextSync(file)
  try {
    return directivesOf(SSHConfig.parse(text))
  } catch (cause) {
    throw new Refusal('ssh_config', `${file}: this cannot be parsed (${messageOf(cause)}). Correct it.`, { cause })
  }
}

function directivesOf(lines: Line[]): Directive[] {
  return Array.from(lines).flatMap((line) => {
    if (line.type !== LineType.DIRECTIVE) return []
    const words = typeof line.value === 'string' ? [line.value] : line.value.map(({ val }) => val)
    return { keyword: line.param.toLowerCase(), words, ...('config' in line && { body: directivesOf(line.config) }) }
  })
}

/** The files that a pattern names, in order. A relative one starts from ~/.ssh. */
function filesMatching(pattern: string): string[] {
  const expand = (full: string): string[] => {
    if (!/[*?]/.test(full)) return fs.existsSync(full) ? [full] : []
    return expand(path.dirname(full))
      .filter((folder) => fs.statSync(folder).isDirectory())
      .flatMap((folder) =>
        fs
          .readdirSync(folder)
          .filter((name) => !name.startsWith('.') && matches(path.basename(full), name))
          .sort()
          .map((name) => path.join(folder, name)),
      )
  }
  const files = expand(path.resolve(os.homedir(), '.ssh', withHome(pattern)))
  return files.filter((file) => fs.statSync(file, { throwIfNoEntry: false })?.isFile())
}
