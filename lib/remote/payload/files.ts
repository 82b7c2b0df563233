// A run is sent as a folder of plain files, so a transport only has to make one folder equal to another.
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { z } from 'zod'
import { codeOf, StepbookError } from '../../errors.js'
import { statsOf } from '../../paths.js'

/** A relative path that cannot lead out of its folder, nor into a repository's own files. */
export const safeName = z
  .string()
  .refine((name) => name.split('/').every((part) => !/^(\.{0,2}|\.git)$|\0/i.test(part)), 'it leads out of its folder')

export const fileEntrySchema = z.object({
  name: safeName,
  size: z.int().min(0),
  /** When it was last changed, in whole milliseconds. With the size, this identifies a version. */
  changed: z.int(),
  executable: z.boolean(),
})

/** One file of a folder. For a file that is still growing, only the first `size` bytes count. */
export type FileEntry = z.infer<typeof fileEntrySchema>

/** The names of the files and links in a folder, at any depth. No link is followed. */
export function* namesIn(root: string, enter: (name: string) => boolean = () => true, from = ''): Generator<string> {
  for (const entry of entriesOf(path.join(root, from))) {
    const name = path.posix.join(from, entry.name)
    if (entry.name.toLowerCase() === '.git' || !enter(name)) continue
    if (entry.isDirectory()) yield* namesIn(root, enter, name)
    else if (entry.isFile() || entry.isSymbolicLink()) yield name
  }
}

export function listFolder(root: string, enter?: (name: string) => boolean): FileEntry[] {
  return [...namesIn(root, enter)].map((name) => fileEntryOf(name, fs.lstatSync(path.join(root, name))))
}

export function fileEntryOf(name: string, { size, mtimeMs, mode }: fs.Stats): FileEntry {
  return { name, size, changed: Math.round(mtimeMs), executable: (mode & 0o100) !== 0 }
}

/** The wanted files that are absent from the present ones, or differ there. */
export function missingFrom(wanted: readonly FileEntry[], present: readonly FileEntry[]): FileEntry[] {
  const keyOf = ({ name, size, changed, executable }: FileEntry): string => [size, changed, executable, name].join()
  const keys = new Set(present.map(keyOf))
  return wanted.filter((file) => !keys.has(keyOf(file)))
}

export function sizeOf(files: readonly FileEntry[]): number {
  return files.reduce((sum, { size }) => sum + size, 0)
}

/** Hard-links a file, or else copies it. One that has been removed in the meantime is skipped. */
export function linkOrCopy(from: string, to: string): void {
  fs.mkdirSync(path.dirname(to), { recursive: true })
  try {
    fs.linkSync(from, to)
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') copyFile(from, to)
  }
}

export function copyFile(from: string, to: string): void {
  fs.cpSync(from, to, { preserveTimestamps: true, mode: fs.constants.COPYFILE_FICLONE })
}

/** The bytes of these files, one after another. */
export async function* bytesOf(root: string, files: readonly FileEntry[]): AsyncGenerator<Buffer> {
  for (const { name, size } of files) {
    if (size === 0) continue
    const stream = fs.createReadStream(path.join(root, name), { end: size - 1 })
    yield* stream as AsyncIterable<Buffer>
    if (stream.bytesRead < size) throw changedMeanwhile(name)
  }
}

export function changedMeanwhile(name: string): StepbookError {
  return new StepbookError('file_changed', `${name} was rewritten while it was being copied. Try again.`)
}

/** Writes a file atomically, with the mode and time of its entry. */
export async function writeFileEntry(root: string, file: FileEntry, bytes: AsyncIterable<Uint8Array>): Promise<void> {
  const place = makeRoomFor(root, file.name)
  const temporary = path.join(root, `.part-${randomBytes(8).toString('hex')}`)
  try {
    await fs.promises.writeFile(temporary, bytes, { mode: file.executable ? 0o755 : 0o644, flush: true })
    fs.utimesSync(temporary, new Date(), new Date(file.changed))
    fs.renameSync(temporary, place)
  } finally {
    fs.rmSync(temporary, { force: true })
  }
}

/** Removes the files of a folder that are not among these. */
export function keepOnly(root: string, files: readonly FileEntry[]): void {
  const kept = new Set(files.map(({ name }) => name))
  for (const name of [...namesIn(root)]) if (!kept.has(name)) fs.rmSync(path.join(root, name))
}

/** Clears a path in a folder, and returns it. A link or a file on the way to it is replaced, and never followed. */
export function makeRoomFor(root: string, name: string): string {
  let place = root
  fs.mkdirSync(root, { recursive: true })
  for (const part of safeName.parse(name).split('/')) {
    if (place !== root && !statsOf(place)?.isDirectory()) {
      fs.rmSync(place, { force: true })
      fs.mkdirSync(place)
    }
    place = path.join(place, part)
  }
  if (statsOf(place)?.isDirectory()) fs.rmSync(place, { recursive: true })
  return place
}

/** A running flow may remove a folder at any moment. */
function entriesOf(folder: string): fs.Dirent[] {
  try {
    return fs.readdirSync(folder, { withFileTypes: true })
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return []
    throw error
  }
}
