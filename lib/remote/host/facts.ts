import { execFile } from 'node:child_process'
import fs from 'node:fs'
import { promisify } from 'node:util'
import { z } from 'zod'
import { codeOf, messageOf } from '../../errors.js'
import { commitSchema } from '../../git/index.js'
import { checkMachine } from '../../setup/index.js'
import { tipsOf } from './git-cache.js'

const findingSchema = z.object({ ok: z.boolean(), detail: z.string() })

/** What a preflight learns about a host. */
export const hostFactsSchema = z.object({
  git: findingSchema,
  sandbox: findingSchema,
  gpu: findingSchema.optional(),
  freeBytes: z.number(),
  /** The commits of the projects that the host already has. */
  tips: z.array(commitSchema),
})

export type HostFacts = z.infer<typeof hostFactsSchema>

export async function inspectHost({
  root,
  projects,
  needsGpu,
}: {
  root: string
  projects: string[]
  needsGpu: boolean
}): Promise<HostFacts> {
  const { git, sandbox } = await checkMachine()
  const { bavail, bsize } = fs.statfsSync(root)
  const tips = git.ok ? await Promise.all(projects.map((project) => tipsOf(root, project))) : []
  return { git, sandbox, gpu: needsGpu ? await findGpu() : undefined, freeBytes: bavail * bsize, tips: tips.flat() }
}

async function findGpu(): Promise<z.infer<typeof findingSchema>> {
  try {
    const { stdout } = await promisify(execFile)('nvidia-smi', ['-L'], { timeout: 60_000 })
    const cards = stdout.match(/^GPU \d+: .*?(?= \(UUID|$)/gm) ?? []
    return { ok: cards.length > 0, detail: cards.join(', ') || 'nvidia-smi lists none' }
  } catch (error) {
    return { ok: false, detail: codeOf(error) === 'ENOENT' ? 'nvidia-smi is not installed' : messageOf(error).trim() }
  }
}
