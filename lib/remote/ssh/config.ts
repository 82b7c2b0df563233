// Reads ~/.ssh/config. The library only parses here: its `compute` does not follow `Include`.
import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import SSHConfig, { LineType, type Line } from 'ssh-config'
import { messageOf, Refusal } from '../../errors.js'
import { readTextSync } from '../../formats/text.js'
import { matches, matchesAny } from './patterns.js'
import { expand, localUser, withHome } from './tokens.js'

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

type Tokens = Record<'h' | 'p' | 'r' | 'n' | 'k', string>

interface Directive {
  keyword: string
  words: string[]
  /** The lines under a `Host` or a `Match`. */
  body?: Directive[]
}

/** What the user's configuration says of a host. As in `ssh`, the first value wins, and identity files add up. */
export function configFor({ host: alias, user, port }: { host: string; user?: string; port?: number }): HostConfig {
  const config: HostConfig = { ...(user && { user: [user] }), ...(port && { port: [String(port)] }) }

  function apply(directives: Directive[], file: string, depth: number): void {
    for (const { keyword, words, body } of directives) {
      if (body) {
        if (!body.some(matters)) continue
        const applies = keyword === 'host' ? matchesAny(words, alias) : meets(words, tokensOf(alias, config), file)
        if (applies) apply(body, file, depth)
      } else if (keyword === 'include') {
        if (depth === DEEPEST_INCLUDE) throw new Refusal('ssh_config', `${file}: Include goes in a circle. Break it.`)
        for (const included of words.flatMap(filesMatching)) apply(read(included), included, depth + 1)
      } else set(config, keyword, words)
    }
  }

  for (const file of filesMatching('config')) apply(read(file), file, 0)
  return config
}

/** What `%h`, `%p`, `%r`, `%n` and `%k` stand for: the host, port and user, and the two aliases. */
export function tokensOf(alias: string, config: HostConfig): Tokens {
  return {
    h: (config.hostname?.[0]?.replaceAll('%h', alias) ?? alias).toLowerCase(),
    p: config.port?.[0] ?? '22',
    r: config.user?.[0] ?? localUser(),
    n: alias,
    k: config.hostkeyalias?.[0] ?? alias,
  }
}

/** Whether the criteria of a `Match` all hold. There is one pass, which counts as the final one. */
function meets([word, ...rest]: string[], tokens: Tokens, file: string): boolean {
  if (word === undefined) return true
  const criterion = word.replace(/^!/, '').toLowerCase()
  const isBare = ['all', 'final', 'canonical'].includes(criterion)
  const [argument = ''] = rest
  const holds = (): boolean => {
    if (isBare) return criterion !== 'canonical'
    if (criterion === 'exec') return spawnSync(expand(argument, tokens), { shell: true, stdio: 'ignore' }).status === 0
    const subjects = { host: tokens.h, originalhost: tokens.n, user: tokens.r, localuser: localUser() }
    const subject = new Map(Object.entries(subjects)).get(criterion)
    if (subject !== undefined) return matchesAny(argument.split(','), subject)
    const advice = 'Write that condition with "exec", or put its settings under "Host".'
    throw new Refusal('ssh_config', `${file}: Stepbook cannot tell whether "Match ${criterion}" holds. ${advice}`)
  }
  return holds() !== word.startsWith('!') && meets(rest.slice(isBare ? 0 : 1), tokens, file)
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
  const find = (full: string): string[] => {
    if (!/[*?]/.test(full)) return fs.existsSync(full) ? [full] : []
    return find(path.dirname(full))
      .filter((folder) => fs.statSync(folder).isDirectory())
      .flatMap((folder) =>
        fs
          .readdirSync(folder)
          .filter((name) => !name.startsWith('.') && matches(path.basename(full), name))
          .sort()
          .map((name) => path.join(folder, name)),
      )
  }
  const files = find(path.resolve(os.homedir(), '.ssh', withHome(pattern)))
  return files.filter((file) => fs.statSync(file, { throwIfNoEntry: false })?.isFile())
}
