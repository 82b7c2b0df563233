import fs from 'node:fs'
import path from 'node:path'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import { inertGit, pinOf, type Git } from '../../git/index.js'

/** A git repository, as a place that commits are taken from and brought to. */
export class Repository {
  private constructor(
    readonly top: string,
    readonly git: Git,
  ) {}

  static async at(top: string): Promise<Repository> {
    return new Repository(top, await inertGit(top))
  }

  /** The repository that a folder lies in. `what` names the folder, if there is none. */
  static async around(folder: string, what = 'the workspace'): Promise<Repository> {
    try {
      const [top = ''] = linesOf(await (await inertGit(folder))(['rev-parse', '--show-toplevel', 'HEAD']))
      return await Repository.at(top)
    } catch (error) {
      if (codeOf(error) === 'no_such_program') throw error
      throw new Refusal(
        'no_repository',
        `code travels as git commits, and ${what} ${folder} is not in a repository that has one. Run "git init" ` +
          `there, and commit.\n${messageOf(error)}`,
      )
    }
  }

  /** Makes a repository that can hold this commit. */
  static async create(folder: string, commit: string, { bare = false } = {}): Promise<Repository> {
    fs.mkdirSync(folder, { recursive: true })
    const git = await inertGit(folder)
    await git(['init', '-q', ...(bare ? ['--bare'] : []), ...(commit.length > 40 ? ['--object-format=sha256'] : [])])
    return new Repository(folder, git)
  }

  async line(...args: string[]): Promise<string> {
    return (await this.git(args)).replace(/\n$/, '')
  }

  /** Paths in one of its folders, as git names them. */
  fromTop(folder: string, names: readonly string[]): Set<string> {
    return new Set(names.map((name) => path.relative(this.top, path.join(folder, name))))
  }

  /** The first commit, which names the project wherever it is cloned. */
  async project(): Promise<string> {
    return linesOf(await this.git(['rev-list', '--max-parents=0', '--first-parent', 'HEAD']))[0] ?? ''
  }

  /** The refs in a folder of refs, by the rest of their names. */
  async refsIn(folder: string): Promise<Record<string, string>> {
    const lines = linesOf(await this.git(['for-each-ref', '--format=%(refname) %(objectname)', `${folder}/`]))
    return Object.fromEntries(
      lines.map((line) => line.split(' ')).map(([ref = '', commit = '']) => [ref.slice(folder.length + 1), commit]),
    )
  }

  /** Sets refs, all or none. One that is given null is deleted. */
  async setRefs(refs: readonly (readonly [ref: string, commit: string | null])[]): Promise<void> {
    const commands = refs.map(([ref, commit]) => (commit === null ? `delete ${ref}\n` : `update ${ref} ${commit}\n`))
    if (commands.length > 0) await this.git(['update-ref', '--stdin'], commands.join(''))
  }

  pin(runId: string, commits: readonly string[]): Promise<void> {
    return this.setRefs(commits.map((commit) => [pinOf(runId, commit), commit]))
  }

  /** Those of these commits that are here. */
  async having(commits: readonly string[]): Promise<string[]> {
    if (commits.length === 0) return []
    const lines = linesOf(await this.git(['cat-file', '--batch-check'], textOf(commits)))
    return lines.flatMap((line) => /^(\w+) commit /.exec(line)?.[1] ?? [])
  }

  /** Writes a bundle of what these commits add to the known ones, if they add anything. They are pinned for the run. */
  async bundle(file: string, runId: string, commits: readonly string[], known: ReadonlySet<string>): Promise<void> {
    const wanted = commits.filter((commit) => !known.has(commit))
    const excluded = (await this.having([...known])).map((commit) => `^${commit}`)
    if (wanted.length === 0) return
    await this.pin(runId, wanted)
    if ((await this.git(['rev-list', '--max-count=1', '--stdin'], textOf([...wanted, ...excluded]))) === '') return
    const refs = wanted.map((commit) => pinOf(runId, commit))
    await this.git(['bundle', 'create', file, '--stdin'], textOf([...refs, ...excluded]))
  }

  /** Takes in bundles, oldest first, and makes sure that these commits are then here with all that they hold. */
  async unbundle(files: readonly string[], commits: readonly string[]): Promise<void> {
    for (const file of files) await this.git(['bundle', 'unbundle', file])
    await this.git(['rev-list', '--objects', '--quiet', '--stdin', '--not', '--all'], textOf(commits))
  }
}

function linesOf(output: string): string[] {
  return output.split('\n').slice(0, -1)
}

function textOf(lines: readonly string[]): string {
  return lines.map((line) => `${line}\n`).join('')
}
