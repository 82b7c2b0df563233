import fs from 'node:fs'
import writeFileAtomic from 'write-file-atomic'

/** Replaces a file whole, or throws and leaves it as it was. An existing file keeps its mode unless one is given. */
export function writeAtomically(
  file: string,
  content: string | Uint8Array,
  options: { mode?: number; fsync?: boolean } = {},
): void {
  // The library makes one write call and does not check its count, so on a full disk it would put a part in place.
  writeFileAtomic.sync(file, '', { ...options, tmpfileCreated: (temporary) => fs.writeFileSync(temporary, content) })
}
