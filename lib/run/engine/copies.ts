// Two copies of the package cannot share a run: they may be of different versions, and each knows only its own classes.
// So each leaves a note on the global object, by which the other can say what is wrong. Its shape must never change.
import { fileURLToPath } from 'node:url'

interface Copy {
  folder: string
  isInRun: () => boolean
}

const COPIES = Symbol.for('stepbook.copies')
const copies = ((globalThis as { [COPIES]?: Copy[] })[COPIES] ??= [])

/** Where this copy's code is. */
export const OWN_FOLDER = fileURLToPath(new URL('.', import.meta.url)).replace(/\/(run\/engine\/)?$/, '')

export function registerCopy(isInRun: () => boolean): void {
  copies.push({ folder: OWN_FOLDER, isInRun })
}

/** The folder of the copy in whose run the caller is, if there is one. */
export function copyInRun(): string | undefined {
  return copies.find(({ isInRun }) => isInRun())?.folder
}
