import { z } from 'zod'
import type { Tool } from '../../agent/index.js'
import { listOf, suggest } from '../../formats/phrases.js'
import { currentStep } from '../../run/index.js'
import { git } from '../git.js'
import { repo } from '../repo.js'
import { shell } from '../shell.js'
import { user } from '../user.js'
import { badSkill } from './error.js'

export const TOOL_KEYS = ['tools', 'allowed-tools']

/** Claude Code's names, which most published skills use. `Bash(git:*)` has none: `shell.exec` would allow more. */
const EQUIVALENTS = new Map([
  ['Read', 'repo.read'],
  ['Grep', 'repo.search'],
  ['Glob', 'repo.list'],
  ['LS', 'repo.list'],
  ['Write', 'repo.write'],
  ['Edit', 'repo.edit'],
  ['MultiEdit', 'repo.edit'],
  ['Bash', 'shell.exec'],
  ['AskUserQuestion', 'user.ask'],
  ['WebFetch', 'net.fetch'],
])
/** A name with any restriction in parentheses, which may hold spaces, commas and further parentheses. */
const NAME = /[^\s,()[\]"']+(?:\((?:[^()]|\([^()]*\))*\))?/g
/** Other hosts do not write names like `repo.read`, so an unknown one of this form is a mistake. */
const OWN_NAME = /^[\w-]+\.[\w.-]+$/

const namesSchema = z.union([z.array(z.string()), z.string().transform((text) => text.match(NAME) ?? [])])

/**
 * The tools that the front matter names. A skill that names none, or another host's, gets all the given ones, since
 * its author could not have known them.
 */
export function toolsFor(fields: Record<string, unknown>, given: readonly Tool[], file: string): Tool[] {
  const names = namesIn(fields, file)
  if (!names) return [...given]
  const known: Tool[] = [...given, ...[repo, git, shell, user].flatMap((group) => Object.values<Tool>(group))]
  const knownNames = known.map(({ name }) => name)
  const find = (name: string): Tool | undefined => known[knownNames.indexOf(name)]
  const resolve = (name: string): Tool | undefined => find(name) ?? find(equivalentOf(name))

  const unknown = names.filter((name) => !resolve(name))
  const mistake = unknown.find((name) => OWN_NAME.test(name))
  if (mistake !== undefined) {
    const hint = suggest(mistake, knownNames)
    throw badSkill(file, `it names the tool "${mistake}", which is neither built in nor given in tools.${hint}`)
  }
  if (unknown.length > 0) {
    const message = `${file}: no tool here matches ${listOf(unknown, 20)}. Pass any that it needs in skill's tools option.`
    currentStep().warnOnce('skill_tool_dropped', message, message)
  }
  const named = names.flatMap((name) => resolve(name) ?? [])
  return [...new Set(names.every(find) ? named : [...named, ...given])]
}

function namesIn(fields: Record<string, unknown>, file: string): string[] | undefined {
  const keys = TOOL_KEYS.filter((key) => key in fields)
  if (keys.length === 0) return undefined
  return keys.flatMap((key) => {
    const { data } = namesSchema.safeParse(fields[key] ?? [])
    if (data) return data
    throw badSkill(file, 'its tools must be a list of names, such as [repo.read, repo.edit].')
  })
}

function equivalentOf(name: string): string {
  return EQUIVALENTS.get(name) ?? name.replace(/^mcp__(.+?)__/, '$1.')
}
