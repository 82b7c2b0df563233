import { codeOf, messageOf, StepbookError } from '../errors.js'
import { clip } from '../formats/phrases.js'
import { trustedProgram } from '../process/index.js'

/** Disables the fixed-name settings through which a repository can make git run a program. */
const HARDENED = [
  'core.hooksPath=/dev/null',
  'core.fsmonitor=',
  'commit.gpgSign=false',
  'log.showSignature=false',
  'gc.auto=0',
  'maintenance.auto=false',
  'submodule.recurse=false',
]
const PLAIN = ['color.ui=false', 'core.quotePath=false']

/** A partial clone fetches missing objects on demand, by whatever program its config names. */
const OFFLINE = { GIT_ALLOW_PROTOCOL: 'none', GIT_NO_LAZY_FETCH: '1' }
const INHERITED = /^(HOME|XDG_CONFIG_HOME|TZ|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL))$/

/** Runs git and returns its output. */
export type Git = (args: readonly string[], stdin?: string) => Promise<string>

interface GitPlace {
  folder: string
  tainted: readonly string[]
  signal?: AbortSignal
  env?: Record<string, string>
}

/** Git in a folder, with `settings` applied on top of the hardened defaults. */
export function gitIn({ folder, tainted, signal, env: own }: GitPlace, settings: readonly string[] = []): Git {
  const binary = trustedProgram('git', tainted)
  if (!binary) throw new StepbookError('no_such_program', 'git is not installed. Install it, and try again.')
  const config = [...HARDENED, ...PLAIN, ...settings]
  const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.test(name)))
  const env = { ...inherited, ...OFFLINE, PATH: '/usr/bin:/bin', LC_ALL: 'C', GIT_OPTIONAL_LOCKS: '0', ...own }

  return async (args, stdin) => {
    const { simpleGit } = await import('simple-git')
    const git = simpleGit({
      baseDir: folder,
      binary,
      config,
      abort: signal,
      input: () => stdin,
      // By default simple-git stops reading output 50 ms after the exit, and treats a silent failure as success.
      completion: { onClose: true, onExit: false },
      errors: (error, { exitCode, stdOut, stdErr }) =>
        error ?? (exitCode === 0 ? undefined : Buffer.concat([...stdOut, ...stdErr])),
      allowConfig: config.map((setting) => setting.slice(0, setting.indexOf('='))),
      allowEnvironment: Object.keys(env),
      unsafe: { allowUnsafeCustomBinary: true },
    })
    return (
      git
        .env(env)
        // simple-git waits 50 ms after a command that printed nothing, ten times as long as most commands take.
        .outputHandler((_binary, stdout) => stdout.once('end', () => stdout.emit('data', Buffer.alloc(0))))
        .raw([...args])
        .catch((error: unknown) => {
          signal?.throwIfAborted()
          throw new StepbookError('git_failed', `git ${args[0]} failed: ${clip(messageOf(error).trim(), 2000)}`)
        })
    )
  }
}

/** Git in a folder that a model may have written to, with every configured filter and hook disabled. */
export async function hardenedGit(folder: string, settings: string[] = [], env?: Record<string, string>): Promise<Git> {
  const place = { folder, tainted: [folder], env }
  return gitIn(place, [...disableFiltersAndHooks(await configKeysOf(gitIn(place))), ...settings])
}

/** Whether git exits with 0. Errors other than `git_failed` are rethrown. */
export async function succeeds(run: Promise<unknown>): Promise<boolean> {
  try {
    await run
    return true
  } catch (error) {
    if (codeOf(error) === 'git_failed') return false
    throw error
  }
}

/** The keys of all settings in this git's config. */
export async function configKeysOf(git: Git): Promise<string[]> {
  return itemsOf(await git(['config', '--list', '--name-only', '-z']))
}

/** The settings that disable the named filters and hooks defined by these config keys. */
export function disableFiltersAndHooks(keys: readonly string[]): string[] {
  const sections = new Set(keys.flatMap((key) => /^(filter|hook)\..*(?=\.)/s.exec(key)?.[0] ?? []))
  return [...sections].flatMap((section) => {
    if (section.includes('=')) {
      throw new StepbookError('git_refused', `git's config has a "${section}" that cannot be turned off. Rename it.`)
    }
    const settings = section.startsWith('hook')
      ? ['enabled=false']
      : ['clean=', 'smudge=', 'process=', 'required=false']
    return settings.map((setting) => `${section}.${setting}`)
  })
}

/** Splits the NUL-terminated output of `-z`. */
export function itemsOf(output: string): string[] {
  return output.split('\0').slice(0, -1)
}

/** Splits newline-terminated output. */
export function linesOf(output: string): string[] {
  return output.split('\n').slice(0, -1)
}

/** Git for reading refs and objects. Those commands run no filter or hook, so none needs to be disabled. */
export function readOnlyGit(folder: string): Git {
  return gitIn({ folder, tainted: [folder] })
}
