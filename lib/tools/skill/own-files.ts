import fs from 'node:fs'
import path from 'node:path'
import { isObject } from '../../formats/json.js'
import { isWithin, realPath } from '../../paths.js'
import { currentStep, type RunView } from '../../run/index.js'

/** It becomes part of recorded inputs, so rewording it would stop unfinished runs from resuming. */
const NOTE = "This skill's own files are in the folder below. Paths to them in the instructions are relative to it."
/** How skills for other hosts refer to their folder. */
const FOLDER_PLACEHOLDER = /\$\{CLAUDE_SKILL_DIR\}|\$CLAUDE_SKILL_DIR\b|(?<![{$])\{baseDir\}/g

/**
 * Adds the skill's folder to its instructions, if it has other files. The path is absolute: a resume compares such
 * paths by where they lie in the workspace or beside the flow, so the run can still move.
 */
export function withFolder(instructions: string, file: string): string {
  const step = currentStep()
  const folder = path.dirname(file)
  const visible = fs.readdirSync(folder).filter((name) => !name.startsWith('.'))
  if (visible.length <= 1 || step.run.shared(RecordedTexts).holdWithoutNote(instructions)) return instructions

  if (!isWithin(realPath(step.inherited.workspace), realPath(folder))) {
    const message =
      `${folder} is outside the workspace, so the repo tools cannot read the skill's files. ` +
      "Move it inside, or let commands read it with the envelope's sandbox.read."
    step.warnOnce('skill_outside_workspace', message, message)
  }
  return `${instructions.replace(FOLDER_PLACEHOLDER, () => folder)}\n\n${NOTE}\n${folder}`
}

/**
 * The texts in the inputs that a run has recorded. A run that began with a skill's bare instructions, under a version
 * that added no note or before the folder had other files, must keep them, or its steps would not match.
 */
class RecordedTexts {
  private readonly texts: string[]

  constructor({ history, values }: RunView) {
    // An agent's turns repeat its own input, and are most of a journal.
    const steps = [...history.root.descendants()].filter(({ parent }) => parent?.kind !== 'agent')
    this.texts = [...new Set(steps.flatMap(({ input }) => textsIn(values.recorded(input))))]
  }

  holdWithoutNote(instructions: string): boolean {
    const holders = this.texts.filter((text) => text.includes(instructions))
    return holders.length > 0 && !holders.some((text) => text.includes(`${instructions}\n\n${NOTE}`))
  }
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value]
  if (ArrayBuffer.isView(value)) return []
  return Array.isArray(value) || isObject(value) ? Object.values(value).flatMap(textsIn) : []
}
