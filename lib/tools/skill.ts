import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { z } from 'zod'
import { toolSchema, type Tool } from '../agent/index.js'
import { suggest } from '../formats/phrases.js'
import { readText } from '../formats/text.js'
import { checkOptions, currentStep } from '../run/index.js'
import { badSkill } from './skill/error.js'
import { splitFrontMatter } from './skill/front-matter.js'
import { withFolder } from './skill/own-files.js'
import { TOOL_KEYS, toolsFor } from './skill/tools.js'
import { substituteVariables } from './skill/variables.js'

/** Front matter keys that only describe a skill, and do not affect the agent. */
const LABELS = [
  'name',
  'description',
  'license',
  'compatibility',
  'metadata',
  'argument-hint',
  'version',
  'author',
  'tags',
]

interface SkillOptions {
  /** The values for each `{{name}}` in the instructions. */
  variables?: Record<string, string | number | boolean | undefined>
  /** Tools that the skill may name, besides the built-in ones. If it names none, or another host's, it gets these. */
  tools?: readonly Tool[]
}

const optionsSchema = z.strictObject({
  variables: z
    .record(z.string(), z.union([z.string(), z.number(), z.boolean()], 'it must be text or a number').optional())
    .optional(),
  tools: z.array(toolSchema, 'it must be a list of tools').optional(),
})

/**
 * Reads a folder's SKILL.md as options for an agent: `agent('review', { ...(await skill('review')), prompt })`. The
 * folder is relative to the flow's file.
 */
export async function skill(dir: string | URL, options: SkillOptions = {}): Promise<{ system: string; tools: Tool[] }> {
  checkOptions(optionsSchema, options, `skill ${String(dir)}`)
  const step = currentStep()
  const file = fileIn(path.resolve(path.dirname(step.run.settings.flow), dir instanceof URL ? fileURLToPath(dir) : dir))
  const { fields, body } = await splitFrontMatter(await readText(file), file)
  if (body.trim() === '') throw badSkill(file, 'it has no instructions. Write them below any front matter.')

  for (const key of Object.keys(fields).filter((each) => ![...LABELS, ...TOOL_KEYS].includes(each))) {
    const message = `${file}: "${key}" in its front matter is ignored.${suggest(key, [...TOOL_KEYS, ...LABELS])}`
    step.warnOnce('skill_key_ignored', message, message)
  }
  return {
    system: withFolder(substituteVariables(body.trim(), options.variables ?? {}, file), file),
    tools: toolsFor(fields, options.tools ?? [], file),
  }
}

function fileIn(folder: string): string {
  const file = ['SKILL.md', 'skill.md'].map((name) => path.join(folder, name)).find((each) => fs.existsSync(each))
  if (file) return file
  throw badSkill(folder, "there is no SKILL.md here. Name the skill's folder, relative to the flow.")
}
