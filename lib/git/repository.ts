import fs from 'node:fs'
import path from 'node:path'
import { codeOf, messageOf, Refusal } from '../errors.js'
import { hardenedGit, itemsOf, linesOf, readOnlyGit, type Git } from './git.js'
import { pinOf } from './refs.js'

/** A git repository that commits are bundled from and unbundled into. */
export class Repository {
  private constructor(
    readonly top: string,
    /** For use inside lib/git. Code elsewhere calls the functions that lib/git exports. */
    readonly git: Git,
  ) {}

  static async at(top: string): Promise<Repository> {
    return new Repository(top, await hardenedGit(top))
  }

  /** The repository that contains a folder. `what` describes the folder in the error if there is none. */
  static async containing(folder: string, what = 'the workspace'): Promise<Repository> {
    try {
      return await Repository.at((await locateRepository(folder)).top)
    } catch (error) {
      if (codeOf(error) === 'no_such_program') throw error
      throw new Refusal(
        'no_repository',
        `code is sent as git commits, and ${what} ${folder} is not in a repository that has one. Run "git init" ` +
          `there, and commit.\n${messageOf(error)}`,
      )
    }
  }

  /** Creates a repository with the object format that this commit needs. */
  static async create(folder: string, commit: string, { bare = false } = {}): Promise<Repository> {
    fs.mkdirSync(folder, { recursive: true })
    const git = await hardenedGit(folder)
    await git(['init', '-q', ...(bare ? ['--bare'] : []), ...(commit.length > 40 ? ['--object-format=sha256'] : [])])
    return new Repository(folder, git)
  }

  async line(...args: string[]): Promise<string> {
    return (await this.git(args)).replace(/\n$/, '')
  }

  head(): Promise<string> {
    return this.line('rev-parse', 'HEAD')
  }

  /** The id of a commit's tree. */
  treeOf(commit: string): Promise<string> {
    return this.line('rev-parse', `${commit}^{tree}`)
  }

  async isShallow(): Promise<boolean> {
    return (await this.line('rev-parse', '--is-shallow-repository')) === 'true'
  }

  /** Whether a commit has the file at this absolute path. */
  async hasFile(commit: string, file: string): Promise<boolean> {
    const name = `:(literal)${path.relative(this.top, file)}`
    return (await this.git(['ls-tree', '--name-only', commit, '--', name])) !== ''
  }

  /** The total size of a commit's files, in bytes. */
  async sizeOf(commit: string): Promise<number> {
    const entries = itemsOf(await this.git(['ls-tree', '-r', '-l', '-z', commit]))
    return entries.reduce((sum, entry) => sum + Number(/ (\d+)\t/.exec(entry)?.[1] ?? 0), 0)
  }

  /** Converts paths relative to `folder` to paths relative to the repository root. */
  fromTop(folder: string, names: readonly string[]): Set<string> {
    return new Set(names.map((name) => path.relative(this.top, path.join(folder, name))))
  }

  /** The first commit, which identifies the project across clones. */
  async rootCommit(): Promise<string> {
    return linesOf(await this.git(['rev-list', '--max-parents=0', '--first-parent', 'HEAD']))[0] ?? ''
  }

  /** The refs under a namespace, keyed by the rest of their names. */
  async refsIn(folder: string): Promise<Record<string, string>> {
    const lines = linesOf(await this.git(['for-each-ref', '--format=%(refname) %(objectname)', `${folder}/`]))
    return Object.fromEntries(
      lines.map((line) => line.split(' ')).map(([ref = '', commit = '']) => [ref.slice(folder.length + 1), commit]),
    )
  }

  /** Sets refs atomically. One whose commit is null is deleted. */
  async setRefs(refs: readonly (readonly [ref: string, commit: string | null])[]): Promise<void> {
    const commands = refs.map(([ref, commit]) => (commit === null ? `delete ${ref}\n` : `update ${ref} ${commit}\n`))
    if (commands.length > 0) await this.git(['update-ref', '--stdin'], commands.join(''))
  }

  pin(runId: string, commits: readonly string[]): Promise<void> {
    return this.setRefs(commits.map((commit) => [pinOf(runId, commit), commit]))
  }

  /** Filters these commits to the ones that exist in this repository. */
  async existing(commits: readonly string[]): Promise<string[]> {
    if (commits.length === 0) return []
    const lines = linesOf(await this.git(['cat-file', '--batch-check'], textOf(commits)))
    return lines.flatMap((line) => /^(\w+) commit /.exec(line)?.[1] ?? [])
  }

  /**
   * Pins these commits for the run, and bundles what they add to the known ones. Writes nothing if they add nothing.
   */
  async bundle(file: string, runId: string, commits: readonly string[], known: ReadonlySet<string>): Promise<void> {
    const wanted = commits.filter((commit) => !known.has(commit))
    const excluded = (await this.existing([...known])).map((commit) => `^${commit}`)
    if (wanted.length === 0) return
    await this.pin(runId, wanted)
    if ((await this.git(['rev-list', '--max-count=1', '--stdin'], textOf([...wanted, ...excluded]))) === '') return
    const refs = wanted.map((commit) => pinOf(runId, commit))
    await this.git(['bundle', 'create', file, '--stdin'], textOf([...refs, ...excluded]))
  }

  /** Unbundles these files, oldest first, and checks that these commits are then present with all their objects. */
  async unbundle(files: readonly string[], commits: readonly string[]): Promise<void> {
    for (const file of files) await this.git(['bundle', 'unbundle', file])
    await this.git(['rev-list', '--objects', '--quiet', '--stdin', '--not', '--all'], textOf(commits))
  }
}

/** The root and HEAD of the repository that contains a folder. Throws if there is none, or it has no commit. */
export async function locateRepository(folder: string): Promise<{ top: string; head: string }> {
  const git = await hardenedGit(folder)
  const [top = '', head = ''] = linesOf(await git(['rev-parse', '--show-toplevel', 'HEAD']))
  return { top, head }
}

/** The path at which a commit contains this file, matched by name or by content, if it does. */
export async function findCommitted(repository: string, commit: string, file: string): Promise<string | undefined> {
  const git = readOnlyGit(repository)
  const blob = fs.statSync(file).isFile() && (await git(['hash-object', '--no-filters', '--', file])).trim()
  const name = path.relative(fs.realpathSync(repository), fs.realpathSync(file))
  const entry = itemsOf(await git(['ls-tree', '-r', '-z', commit])).find(
    (line) => (blob && line.includes(` ${blob}\t`)) || `${line}/`.includes(`\t${name}/`),
  )
  return entry?.slice(entry.indexOf('\t') + 1)
}

function textOf(lines: readonly string[]): string {
  return lines.map((line) => `${line}\n`).join('')
}
