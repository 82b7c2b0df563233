import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { z } from 'zod'
import { toolSchema, type Tool } from '../agent/index.js'
import { StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import { listOf, suggest } from '../formats/phrases.js'
import { readText } from '../formats/text.js'
import { checkOptions, currentStep } from '../run/index.js'
import { git } from './git.js'
import { repo } from './repo.js'
import { shell } from './shell.js'
import { user } from './user.js'

/** Front matter keys that only describe a skill, and do not affect the agent. */
const LABELS = ['name', 'description', 'license', 'compatibility', 'metadata']
const TOOL_KEYS = ['tools', 'allowed-tools']

interface SkillOptions {
  /** The values for each `{{name}}` in the instructions. */
  variables?: Record<string, string | number | boolean | undefined>
  /** Tools that the skill may name, besides the built-in ones. If it names none, it gets these. */
  tools?: readonly Tool[]
}

const optionsSchema = z.strictObject({
  variables: z
    .record(z.string(), z.union([z.string(), z.number(), z.boolean()], 'it must be text or a number').optional())
    .optional(),
  tools: z.array(toolSchema, 'it must be a list of tools').optional(),
})
const namesSchema = z.union([z.array(z.string()), z.string().transform((text) => text.match(/[^\s,]+/g) ?? [])])

/**
 * Reads a folder's SKILL.md as options for an agent: `agent('review', { ...(await skill('review')), prompt })`. The
 * folder is relative to the flow's file.
 */
export async function skill(dir: string | URL, options: SkillOptions = {}): Promise<{ system: string; tools: Tool[] }> {
  checkOptions(optionsSchema, options, `skill ${String(dir)}`)
  const step = currentStep()
  const file = fileIn(path.resolve(path.dirname(step.run.settings.flow), dir instanceof URL ? fileURLToPath(dir) : dir))
  const { fields, body } = await split(await readText(file), file)
  if (body.trim() === '') throw badSkill(file, 'it has no instructions. Write them below any front matter.')

  for (const key of Object.keys(fields).filter((each) => ![...LABELS, ...TOOL_KEYS].includes(each))) {
    const message = `${file}: "${key}" in its front matter is ignored.${suggest(key, [...TOOL_KEYS, ...LABELS])}`
    step.warnOnce('skill_key_ignored', message, message)
  }
  return {
    system: substituteVariables(body, options.variables ?? {}, file),
    tools: toolsFor(fields, options.tools ?? [], file),
  }
}

function fileIn(folder: string): string {
  const file = ['SKILL.md', 'skill.md'].map((name) => path.join(folder, name)).find((each) => fs.existsSync(each))
  if (file) return file
  throw badSkill(folder, "there is no SKILL.md here. Name the skill's folder, relative to the flow.")
}

async function split(text: string, file: string): Promise<{ fields: Record<string, unknown>; body: string }> {
  if (!/^\s*---[ \t]*\n/.test(text)) return { fields: {}, body: text }
  const [, matter, body] = /^(\s*---[ \t]*\n(?:.*?\n)??)---[ \t]*(?:\n|$)(.*)/s.exec(text) ?? []
  if (matter === undefined || body === undefined)
    throw badSkill(file, 'its front matter never ends. Add a line of ---.')

  // Text pasted from a web page has no-break spaces, which YAML does not treat as spaces.
  const document = (await import('../inlined/yaml.js')).parseDocument(matter.replaceAll('\u00A0', ' '))
  if (document.errors[0]) throw badSkill(file, `its front matter is not valid YAML. ${document.errors[0].message}`)
  const fields: unknown = document.toJS() ?? {}
  if (isObject(fields)) return { fields, body }
  throw badSkill(file, 'its front matter must be lines of "key: value".')
}

/** Substitutes variables in one pass, so that a value which itself contains `{{…}}` is not expanded. */
function substituteVariables(body: string, variables: NonNullable<SkillOptions['variables']>, file: string): string {
  const missing = new Set<string>()
  const text = body.trim().replace(/(\\?)\{\{\s*([\p{L}\p{N}_.-]+)\s*\}\}/gu, (whole, escape: string, name: string) => {
    if (escape) return whole.slice(1)
    const value = Object.hasOwn(variables, name) ? variables[name] : undefined
    if (value === undefined) missing.add(`{{${name}}}`)
    return String(value)
  })
  if (missing.size === 0) return text
  throw badSkill(file, `${listOf([...missing])} has no value. Give it in variables, or write \\{{ to keep it as text.`)
}

function toolsFor(fields: Record<string, unknown>, given: readonly Tool[], file: string): Tool[] {
  const lists = TOOL_KEYS.filter((key) => key in fields).map((key) => namesSchema.safeParse(fields[key] ?? []).data)
  if (lists.length === 0) return [...given]
  const known: Tool[] = [...given, ...[repo, git, shell, user].flatMap((group) => Object.values<Tool>(group))]
  return [...new Set(lists.flat())].map((name) => {
    if (name === undefined) throw badSkill(file, 'its tools must be a list of names, such as [repo.read, repo.edit].')
    const tool = known.find((each) => each.name === name)
    if (tool) return tool
    const hint = suggest(
      name,
      known.map((each) => each.name),
    )
    throw badSkill(file, `it names the tool "${name}", which is neither built in nor given in tools.${hint}`)
  })
}

function badSkill(place: string, message: string): StepbookError {
  return new StepbookError('bad_skill', `${place}: ${message}`)
}
