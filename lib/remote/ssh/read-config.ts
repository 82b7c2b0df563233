// Reads ~/.ssh/config where `ssh` is missing or fails.
import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { Refusal } from '../../errors.js'
import { readTextSync } from '../../formats/text.js'
import { givenBy, isKeyword, type Destination, type HostConfig } from './config.js'
import { matches, matchesAny } from './patterns.js'
import { expand, tokensOf, withHome, type Tokens } from './tokens.js'

const DEEPEST_INCLUDE = 16

/** Splits its words on demand, so that a line that makes no difference cannot be refused. */
interface Line {
  keyword: string
  words: () => string[]
}

/** The lines under a `Host` or a `Match`, or those before the first. */
interface Section {
  head?: Line
  body: Line[]
}

/** As in `ssh`, the first value wins, identity files add up, and some settings call for a second pass. */
export function readConfig(top: string, destination: Destination): HostConfig {
  const { host: alias } = destination
  const config = givenBy(destination)
  const pass = { isFinal: false, wantsFinal: false }

  function apply(file: string, depth: number): void {
    if (depth > DEEPEST_INCLUDE) throw new Refusal('ssh_config', `${file}: Include goes in a circle. Break it.`)
    for (const { head, body } of sectionsOf(file)) {
      if (head?.keyword === 'match' && head.words().some((word) => /^final$/i.test(word))) pass.wantsFinal = true
      if (body.length === 0 || (head && !applies(head, file))) continue
      for (const line of body) {
        if (line.keyword !== 'include') set(config, line, alias)
        else for (const included of line.words().flatMap(filesMatching)) apply(included, depth + 1)
      }
    }
  }

  function applies({ keyword, words }: Line, file: string): boolean {
    const tokens = tokensOf(alias, config)
    if (keyword === 'host') return matchesAny(words(), pass.isFinal ? tokens.h : alias)
    return meets(words(), tokens, pass.isFinal, file)
  }

  apply(top, 0)
  if (pass.wantsFinal || canonicalizes(config)) {
    config.hostname ??= [alias]
    pass.isFinal = true
    apply(top, 0)
  }
  return config
}

export function canonicalizes({ canonicalizehostname = [] }: HostConfig): boolean {
  return /^(yes|true|always)$/i.test(canonicalizehostname[0] ?? '')
}

/** Whether the criteria of a `Match` all hold. */
function meets([word, ...rest]: string[], tokens: Tokens, isFinal: boolean, file: string): boolean {
  if (word === undefined) return true
  const [, not, name = '', attached] = /^(!?)([^=]*)(?:=(.+)?)?$/.exec(word) ?? []
  const criterion = name.toLowerCase()
  const argument = (): string => attached ?? rest.shift() ?? ''
  const holds = (): boolean => {
    switch (criterion) {
      case 'all':
        return true
      case 'final':
      case 'canonical':
        return isFinal
      case 'host':
      case 'originalhost':
        return matchesAny(argument().toLowerCase().split(','), criterion === 'host' ? tokens.h : tokens.n.toLowerCase())
      case 'user':
      case 'localuser':
        return matchesAny(argument().split(','), criterion === 'user' ? tokens.r : tokens.u)
      case 'exec':
        return spawnSync(expand(argument(), tokens), { shell: true, stdio: 'ignore' }).status === 0
    }
    const advice = 'Install a version of OpenSSH that can, or write that condition with "exec".'
    throw new Refusal('ssh_config', `${file}: Stepbook cannot tell whether "Match ${criterion}" holds. ${advice}`)
  }
  return holds() !== Boolean(not) && meets(rest, tokens, isFinal, file)
}

function set(config: HostConfig, { keyword, words }: Line, alias: string): void {
  // The two kinds of proxy are one setting.
  if (!isKeyword(keyword) || (keyword.startsWith('proxy') && (config.proxyjump ?? config.proxycommand))) return
  if (keyword === 'identityfile') config.identityfile = [...new Set([...(config.identityfile ?? []), ...words()])]
  else if (keyword === 'hostname') config.hostname ??= words().map((word) => word.replaceAll('%h', alias))
  else config[keyword] ??= words()
}

/** Leaves out the keywords that Stepbook has no use for. */
function sectionsOf(file: string): Section[] {
  const sections: Section[] = [{ body: [] }]
  for (const [index, text] of readTextSync(file).split('\n').entries()) {
    const [, name = '', rest = ''] = /^(\w+)\s*=?(.*)$/.exec(text.trim()) ?? []
    const line = { keyword: name.toLowerCase(), words: () => wordsOf(rest, `${file}:${index + 1}`) }
    if (line.keyword === 'host' || line.keyword === 'match') sections.push({ head: line, body: [] })
    else if (line.keyword === 'include' || isKeyword(line.keyword)) sections.at(-1)?.body.push(line)
  }
  return sections
}

/** Either kind of quote groups, a backslash escapes only what is special, and `#` is special only as a word begins. */
function wordsOf(text: string, place: string): string[] {
  const words: string[] = []
  for (const [word] of text.matchAll(/#.*|(?:\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\S)+/g)) {
    if (word.startsWith('#')) break
    words.push(
      word.replace(/\\([\\"' ])|(["'])((?:\\.|[^\\])*?)\2|["']/g, (_, escaped?: string, __?, quoted?: string) => {
        const plain = escaped ?? quoted?.replace(/\\([\\"'])/g, '$1')
        if (plain === undefined) throw new Refusal('ssh_config', `${place}: a quote is not closed. Correct it.`)
        return plain
      }),
    )
  }
  return words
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
