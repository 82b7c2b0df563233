// A host keeps the commits of each project in one bare repository, so that a handoff sends only those that are new.
import { randomUUID } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { commitsOf, Repository, restoreCheckout, type CheckoutState } from '../../git/index.js'
import { linkOrCopy } from '../payload/index.js'

const TIPS = 'refs/tips'

/** The commits that have been delivered in full. */
export async function tipsOf(root: string, project: string): Promise<string[]> {
  return Object.values(await (await cacheOf(root, project)).refsIn(TIPS))
}

/** Adds bundles to the cache, and makes a self-contained repository from it, as a sandbox needs. */
export async function checkOutFromCache(
  root: string,
  { project, code, runId }: { project: string; code: CheckoutState; runId: string },
  bundles: readonly string[],
  folder: string,
): Promise<Repository> {
  const cache = await cacheOf(root, project)
  await cache.unbundle(bundles, commitsOf(code))
  await cache.setRefs([...new Set([code.head, code.files])].map((commit) => [`${TIPS}/${commit}`, commit]))

  const repository = await Repository.create(folder, project)
  const [from = '', to = ''] = [cache.top, path.join(folder, '.git')].map((each) => path.join(each, 'objects/pack'))
  // A pack has its index only once it is complete.
  for (const index of fs.readdirSync(from).filter((name) => /^pack-\w+\.idx$/.test(name))) {
    for (const name of [index.replace(/idx$/, 'pack'), index]) linkOrCopy(path.join(from, name), path.join(to, name))
  }

  await restoreCheckout(repository, runId, code)
  return repository
}

/** Handoffs may arrive concurrently, and two of `git init` in one folder fail, so the cache is created by a rename. */
async function cacheOf(root: string, project: string): Promise<Repository> {
  const folder = path.join(root, 'repos', `${project}.git`)
  if (!fs.existsSync(folder)) {
    const { top: partial } = await Repository.create(`${folder}.${randomUUID()}`, project, { bare: true })
    try {
      fs.renameSync(partial, folder)
    } catch (error) {
      fs.rmSync(partial, { recursive: true })
      if (!fs.existsSync(folder)) throw error
    }
  }
  return Repository.at(folder)
}
