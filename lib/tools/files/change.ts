// Nothing here awaits, so two agents that change one file cannot lose each other's work.
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { StepbookError } from '../../errors.js'
import { sha256 } from '../../formats/digest.js'
import { secretsOf } from '../../formats/secrets.js'
import { syncFolder } from '../../journal.js'
import { ancestorsOf, statsOf } from '../../paths.js'
import { currentStep } from '../../run/index.js'
import { boundsOf, recordEdit } from '../../sandbox/index.js'
import { Intent } from '../intent.js'
import { resolveAllowedEntry, resolveAllowed } from './access.js'
import { assertFile, encode, existingTextFile, noSuchFile, type TextFile } from './text-file.js'

/** Replaces a file's content with what `revise` returns for its real path, exactly once for this tool call. */
export function changeFile(input: { path: string }, revise: (file: string) => TextFile): void {
  const step = currentStep()
  const file = resolveAllowed('write', input.path, boundsOf(step))
  const stats = statsOf(file)
  if (stats) assertFile(stats, input.path)
  else assertCreatable(file, input.path)

  const intent = new Intent(step, input)
  const isDone = stats && intent.earlier !== undefined && intent.earlier === sha256(fs.readFileSync(file))
  if (!isDone) {
    const revised = revise(file)
    assertKeepsSecrets(file, revised.text, input.path)
    const bytes = encode(revised)
    intent.declare(sha256(bytes))
    replace(file, bytes, stats)
  }
  recordEdit(step, [file])
}

/** Deletes a file. For a symbolic link, deletes the link and not its target. */
export function deleteFile(input: { path: string }): void {
  const step = currentStep()
  const bounds = boundsOf(step)
  const file = resolveAllowedEntry('write', input.path, bounds)
  const stats = statsOf(file)
  const intent = new Intent(step, input)
  if (stats) {
    if (!stats.isSymbolicLink()) assertFile(fs.statSync(resolveAllowed('write', input.path, bounds)), input.path)
    intent.declare('delete')
    fs.unlinkSync(file)
    syncFolder(path.dirname(file))
  } else if (intent.earlier === undefined) {
    throw noSuchFile(input.path)
  }
  recordEdit(step, [file])
}

function assertCreatable(file: string, label: string): void {
  if (label.endsWith('/')) {
    throw new StepbookError('not_a_file', `${label} names a folder. Write a file in it, and the folder is made.`)
  }
  const blocker = ancestorsOf(file).find((folder) => statsOf(folder)?.isDirectory() === false)
  if (blocker)
    throw new StepbookError('bad_path', `${label} cannot be made: ${path.basename(blocker)} is not a folder.`)
}

/** A model that writes back what it read would overwrite a secret with its mask. */
function assertKeepsSecrets(file: string, text: string, label: string): void {
  const masked = secretsOf().filter(({ mask }) => text.includes(mask))
  if (masked.length === 0) return
  const old = existingTextFile(file).text
  const lost = masked.find(({ value, mask }) => old.includes(value) && !old.includes(mask))
  if (!lost) return
  const message = `${lost.mask} stands for a value in ${label}, which this would overwrite. Edit the text around it.`
  throw new StepbookError('masked_text', message)
}

/** The temporary name is random, since a command could have planted a symbolic link at a predictable one. */
function replace(file: string, bytes: Buffer, old: fs.Stats | undefined): void {
  const folder = path.dirname(file)
  const temporary = path.join(folder, `.stepbook-${randomBytes(8).toString('hex')}.tmp`)
  fs.mkdirSync(folder, { recursive: true })
  try {
    fs.writeFileSync(temporary, bytes, { flag: 'wx', flush: true, mode: old?.mode })
    if (old && process.getuid?.() === 0) fs.lchownSync(temporary, old.uid, old.gid)
    if (old) fs.chmodSync(temporary, old.mode)
    fs.renameSync(temporary, file)
  } finally {
    fs.rmSync(temporary, { force: true })
  }
  syncFolder(folder)
}
