// The git settings that are not in any commit, but that a checkout on another machine needs.
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { z } from 'zod'
import type { Repository } from './repository.js'

export const localSettingsSchema = z.object({
  /** The user's name and email. */
  config: z.record(z.string(), z.string()),
  /** The patterns that are ignored without a .gitignore. */
  exclude: z.string(),
})

type LocalSettings = z.infer<typeof localSettingsSchema>

/** Reads the user's git identity, and the global and per-repository ignore patterns. */
export async function localSettingsOf({ top, git }: Repository): Promise<LocalSettings> {
  const setting = async (key: string, ...flags: string[]): Promise<string> =>
    (await git(['config', ...flags, '--default', '', '--get', key])).trim()
  const identity = await Promise.all(['user.name', 'user.email'].map(async (key) => [key, await setting(key)] as const))
  const defaultIgnoreFile = path.join(process.env.XDG_CONFIG_HOME || path.join(os.homedir(), '.config'), 'git/ignore')
  const lists = [
    (await setting('core.excludesFile', '--path')) || defaultIgnoreFile,
    await git(['rev-parse', '--git-path', 'info/exclude']),
  ]
  const files = lists.map((file) => path.resolve(top, file.trim())).filter((file) => fs.existsSync(file))
  return {
    config: Object.fromEntries(identity.filter(([, value]) => value !== '')),
    exclude: files.map((file) => `${fs.readFileSync(file, 'utf8')}\n`).join(''),
  }
}

/** Applies local settings to a repository made by `Repository.create`. */
export async function applyLocalSettings({ top, git }: Repository, { config, exclude }: LocalSettings): Promise<void> {
  for (const [key, value] of Object.entries(config)) await git(['config', '--', key, value])
  fs.mkdirSync(path.join(top, '.git/info'), { recursive: true })
  fs.writeFileSync(path.join(top, '.git/info/exclude'), exclude)
}
