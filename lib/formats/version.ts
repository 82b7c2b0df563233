import fs from 'node:fs'
import { z } from 'zod'

/** The version of Stepbook that is running. */
export function version(): string {
  const manifest: unknown = JSON.parse(fs.readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
  return z.object({ version: z.string() }).parse(manifest).version
}
