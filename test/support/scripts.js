import fs from 'node:fs'
import path from 'node:path'

/** Writes shell scripts, by name, into a folder's `bin`, and returns that for a PATH. */
export function writePrograms(folder, scripts) {
  const bin = path.join(folder, 'bin')
  fs.mkdirSync(bin, { recursive: true })
  for (const [name, script] of Object.entries(scripts)) {
    fs.writeFileSync(path.join(bin, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 })
  }
  return bin
}
