// Nothing here awaits, so two agents that change one file cannot lose each other's work.
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { sha256 } from '../../formats/digest.js'
import { syncFolder } from '../../journal.js'
import { currentScope } from '../../run/scope.js'
import { boundsOf } from '../../sandbox/bounds.js'
import { noteEdit } from '../../sandbox/edits.js'
import { statsOf } from '../../sandbox/paths.js'
import { Intent } from '../intent.js'
import { entryAt, reach } from './access.js'
import { assertFile, encode, noSuchFile, type TextFile } from './text-file.js'

/** Gives a file the content that `revise` works out from its real path, exactly once for this call. */
export function changeFile(input: { path: string }, revise: (file: string) => TextFile): void {
  const scope = currentScope()
  const file = reach('write', input.path, boundsOf(scope))
  const stats = statsOf(file)
  if (stats) assertFile(stats, input.path)

  const intent = new Intent(scope, input)
  const isDone = stats && intent.earlier !== undefined && intent.earlier === sha256(fs.readFileSync(file))
  if (!isDone) {
    const bytes = encode(revise(file), input.path)
    intent.declare(sha256(bytes))
    replace(file, bytes, stats)
  }
  noteEdit(scope, [file])
}

/** Deletes a file, or a link rather than what it leads to. */
export function deleteFile(input: { path: string }): void {
  const scope = currentScope()
  const bounds = boundsOf(scope)
  const file = entryAt('write', input.path, bounds)
  const stats = statsOf(file)
  const intent = new Intent(scope, input)
  if (stats) {
    if (!stats.isSymbolicLink()) assertFile(fs.statSync(reach('write', input.path, bounds)), input.path)
    intent.declare('delete')
    fs.unlinkSync(file)
    syncFolder(path.dirname(file))
  } else if (intent.earlier === undefined) {
    throw noSuchFile(input.path)
  }
  noteEdit(scope, [file])
}

/** The temporary name is new and cannot be guessed, since a command could have planted a link at one that can. */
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
