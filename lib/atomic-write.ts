import fs from 'node:fs'
import writeFileAtomic from 'write-file-atomic'

/** File content, either whole or as an iterable of chunks. */
export type Content = string | Uint8Array | Iterable<Uint8Array>

/**
 * Replaces a file atomically, or throws and leaves it unchanged. An existing file keeps its mode unless one is given.
 */
export function writeAtomically(
  file: string,
  content: Content,
  options: { mode?: number; fsync?: boolean } = {},
): void {
  // The library makes one write call and ignores the byte count, so on a full disk it would install a partial file.
  const tmpfileCreated = (temporary: string): void => {
    const pieces = typeof content === 'string' || content instanceof Uint8Array ? [content] : content
    for (const piece of pieces) fs.appendFileSync(temporary, piece)
  }
  writeFileAtomic.sync(file, '', { ...options, tmpfileCreated })
}
