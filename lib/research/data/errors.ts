import { StepbookError } from '../../index.js'

export function badSplit(message: string): StepbookError {
  return new StepbookError('bad_split', message)
}
