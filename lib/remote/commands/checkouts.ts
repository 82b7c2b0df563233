// Decides what a handoff sends of the user's repositories, and reports what it leaves behind.
import path from 'node:path'
import { Refusal } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import {
  changesIn,
  committedState,
  leftBehind,
  withChanges,
  type Change,
  type CheckoutState,
  type Repository,
} from '../../git/index.js'
import { isWithin } from '../../paths.js'
import { storesIn } from '../../run/index.js'

/** What to do with changes that are not committed: refuse, send them too, or send HEAD without them. */
export type Dirty = 'abort' | 'snapshot' | 'head'

/** A repository as it will be on the host. */
export interface Checkout {
  repository: Repository
  project: string
  code: CheckoutState
  /** The uncommitted changes that are not sent. */
  omitted: Change[]
}

interface Selection {
  dirty: Dirty
  /** The run, and those that it was forked from. */
  runIds: string[]
  /** A new run gets the changes as a commit. One that has begun gets them uncommitted, as it left them. */
  isNew: boolean
  /** The absolute paths that are sent outside git, and the folder of runs, which is never sent. */
  artifacts: string[]
  dir: string
  note: (message: string) => void
}

export async function checkoutOf(repository: Repository, selection: Selection): Promise<Checkout> {
  const { dirty, runIds, isNew, dir, note } = selection
  const { top } = repository
  if (await repository.isShallow()) {
    throw new Refusal(
      'shallow_clone',
      `${top} is a shallow clone, which cannot be bundled. Run "git fetch --unshallow".`,
    )
  }
  const carried = new Set(selection.artifacts.map((file) => path.relative(top, file)))
  // If the repository is a run's own worktree, it is inside the folder of runs, and none of its files is excluded.
  const stores = storesIn(dir).filter((store) => isWithin(top, store))
  const isOwn = (name: string): boolean => stores.some((store) => isWithin(store, path.resolve(top, name)))
  const changes = (await changesIn(repository, carried)).filter(({ name }) => !isOwn(name))
  const names = listOf([...new Set(changes.map(({ name }) => name))], 20)
  if (changes.length > 0 && dirty === 'abort') {
    throw new Refusal(
      'dirty_workspace',
      `${top} has changes that are not committed: ${names}. Commit them, or give --dirty snapshot to send them ` +
        'as they are, or --dirty head to go without them.',
    )
  }
  if (changes.length > 0)
    note(`Changes that are not committed ${dirty === 'head' ? 'stay here' : 'are sent too'}: ${names}`)

  const omitted = dirty === 'head' ? changes : []
  const code = await withChanges(repository, await committedState(repository, runIds), dirty === 'head' ? [] : changes)
  for (const line of await leftBehind(repository, (name) => isOwn(name) || carried.has(name))) note(line)
  const project = await repository.rootCommit()
  return { repository, project, omitted, code: isNew ? { ...code, head: code.files, index: code.files } : code }
}

/** Refuses a file that the run needs, if the commit that is sent lacks it. */
export async function assertCommitted(what: string, file: string, checkout: Checkout | undefined): Promise<void> {
  if (await checkout?.repository.hasFile(checkout.code.files, file)) return
  const advice = checkout ? 'Commit it, and see that git does not ignore it' : "Put it in the flow's repository"
  throw new Refusal('not_in_git', `${what} ${file} would not be sent. ${advice}.`)
}
