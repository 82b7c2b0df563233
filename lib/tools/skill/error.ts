import { StepbookError } from '../../errors.js'

/** The error for a mistake in a skill's file or folder. */
export function badSkill(place: string, message: string): StepbookError {
  return new StepbookError('bad_skill', `${place}: ${message}`)
}
