// Sees that a machine can run the climb. A broken environment is no experiment's fault: it is set up again, or else it
// stops the run in a way that a resume continues from.
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { shellWord } from '../../formats/phrases.js'
import { exec, onHandoff, step, StepbookError, type ExecResult } from '../../index.js'
import { isWithin, statsOf } from '../../paths.js'
import { commandLine } from '../contract/violation.js'
import type { ClimbOptions } from './options.js'
import { commandsOf, PROBE, pythonSchema, type Python } from './python.js'

const KEPT_OUTPUT = 1500

/** Calls steps to find what is wrong, and says it in words. */
type Diagnose = () => Promise<string | undefined>

/** The machine under one climb. All that it knows comes from recorded steps, so a replay decides the same. */
export class Environment {
  /** What the latest check found. */
  python?: Python
  private interpreter?: string
  private required: string[] = []
  private roots: string[] = []
  private installed: string[] = []
  /** Experiments that fail together must not run the set-up together. */
  private repairs: Promise<unknown> = Promise.resolve()

  constructor(
    private readonly options: ClimbOptions,
    private readonly repository: string,
  ) {
    this.interpreter = options.python
  }

  /** Runs the set-up and the first check, and has a handoff repeat both. Call it directly in the climb's step. */
  async prepare(imports: string[] | undefined): Promise<void> {
    while (!(await this.setUp())) continue
    if (this.interpreter === undefined && imports) {
      // Another program may start Python. But a project in another language can have Python files too.
      const { exitCode } = await this.run('find-python', 'python3 -c "import importlib.metadata"', true)
      if (exitCode === 0) this.interpreter = 'python3'
    }
    await this.repair(() => this.check(imports))
    this.required = this.python?.modules ?? []
    this.roots = this.python?.roots ?? []
    this.installed = this.python?.installed ?? []
    const { setup } = this.options
    const pathLine = `export PATH=${this.folders()
      .map((folder) => `${this.inShell(`${folder}/`)}:`)
      .join('')}"$PATH"`
    await onHandoff(
      'set-up',
      [pathLine, ...(setup ? [`sh -c ${shellWord(setup)} || exit`] : []), `{ ${this.script()}\n} >/dev/null`].join(
        '\n',
      ),
    )
  }

  /** The variables for every command. The source folders are relative, so that each checkout imports its own code. */
  get variables(): Record<string, string> {
    const folders = this.folders().map((folder) =>
      path.resolve(this.repository, folder.replace(/^~(?=\/)/, os.homedir)),
    )
    const PATH = [...folders, process.env.PATH ?? '/usr/bin:/bin', path.dirname(process.execPath)].join(path.delimiter)
    // Compiled files would end up in the commits of a project that does not ignore them.
    return {
      PATH,
      PYTHONDONTWRITEBYTECODE: '1',
      ...(this.roots.length > 0 && { PYTHONPATH: this.roots.join(path.delimiter) }),
    }
  }

  /** The installed folders of which a checkout has its own copy. With them hidden, an import that misses it fails. */
  originalsOf(checkout: string): string[] {
    const hasFiles = (folder: string): boolean =>
      Boolean(statsOf(folder)?.isDirectory() && fs.readdirSync(folder).length)
    return this.installed
      .filter((folder) => hasFiles(path.join(this.repository, checkout, folder)))
      .map((folder) => path.join(this.repository, folder))
  }

  /** Checks a Python project again, since the run may have moved. Any other shows its trouble when a script crashes. */
  async refresh(): Promise<void> {
    if (this.interpreter !== undefined) await this.repair(() => this.check())
  }

  /** Returns whether a crash was the environment's fault, once that is fixed. `control` may look further. */
  wasAtFault(control?: Diagnose): Promise<boolean> {
    return this.repair(async () => (await this.check()) ?? control?.())
  }

  private repair(diagnose: Diagnose): Promise<boolean> {
    const untilSound = async (): Promise<boolean> => {
      for (let round = 0; ; round++) {
        const problem = await diagnose()
        if (problem === undefined) return round > 0
        if (this.options.setup !== undefined && round % 2 === 0) await this.setUp()
        else await stopUntilResumed('broken_environment', `this machine cannot run the climb. ${ADVICE}\n${problem}`)
      }
    }
    const repaired = this.repairs.then(untilSound)
    this.repairs = repaired
    return repaired
  }

  /** Returns whether it succeeded. If it has not, the run has been stopped and resumed since. */
  private async setUp(): Promise<boolean> {
    const { setup } = this.options
    if (setup === undefined) return true
    const ended = await this.run('run-set-up', setup, false)
    if (ended.exitCode === 0) return true
    const what = `the climb's set-up exited with ${ended.exitCode}. Fix the cause, and resume.`
    await stopUntilResumed('broken_environment', `${what}\n${outputOf(ended)}`)
    return false
  }

  private async check(imports?: string[]): Promise<string | undefined> {
    const ended = await this.run('check-machine', this.script(imports), true)
    if (ended.exitCode !== 0) return outputOf(ended)
    if (this.interpreter !== undefined)
      this.python = pythonSchema.parse(JSON.parse(ended.stdout.trim().split('\n').at(-1) ?? ''))
    return undefined
  }

  /**
   * The step has no input, so that a user who edits the set-up to fix a machine can resume. For the same reason, a
   * check that a later version words differently does not differ from its record.
   */
  private run(name: string, script: string, sandbox: boolean): Promise<ExecResult> {
    const env = { ...this.variables, STEPBOOK_SCRIPT: script }
    return step(name, () => exec('shell', ['sh', '-c', 'eval "$STEPBOOK_SCRIPT"'], { sandbox }), { group: true, env })
  }

  /** A shell script that fails, and says why, if a program or a module is missing. */
  private script(imports: string[] = []): string {
    const { interpreter } = this
    // A relative path names a file of the commit, which no machine lacks.
    const programs = commandsOf(this.options).flatMap(([program = '']) => (/^[^/].*\//.test(program) ? [] : program))
    const needed = new Set([...(interpreter ? [interpreter] : []), ...programs].map((program) => this.inShell(program)))
    const checks = [...needed].map(
      (program) => `command -v ${program} >/dev/null || { echo ${program} was not found. >&2; exit 1; }`,
    )
    const modules = [...imports, ...this.required.map((name) => `${name}!`)]
    const probe = interpreter && `${this.inShell(interpreter)} ${commandLine(['-c', PROBE, ...modules])}`
    return [...checks, probe ?? ':'].join('\n')
  }

  /** A program or a folder as a shell in the repository finds it, on any machine. */
  private inShell(file: string): string {
    if (file === process.execPath || !file.includes('/')) return commandLine([file])
    if (file.startsWith('~/')) return `"$HOME"/${shellWord(file.slice(2))}`
    const absolute = path.resolve(this.repository, file)
    const isOwn = isWithin(this.repository, absolute) || !path.isAbsolute(file)
    return isOwn ? `"$PWD"/${shellWord(path.relative(this.repository, absolute))}` : shellWord(absolute)
  }

  /** The folders that go first on the PATH, as the options name them. */
  private folders(): string[] {
    const { python = '' } = this.options
    return [...(python.includes('/') ? [path.dirname(python)] : []), '.venv/bin']
  }
}

const ADVICE = 'Install what is missing, or name the command that does as the climb\'s "setup", and resume.'

/** A step that fails the run. A resume attempts it again, and it then returns, so that the caller tries once more. */
export function stopUntilResumed(code: string, message: string): Promise<void> {
  return step('stop', (_input, { attempt }) => {
    if (attempt === 1) throw new StepbookError(code, message)
  })
}

function outputOf({ stdout, stderr }: ExecResult): string {
  return (stderr.trim() || stdout.trim()).slice(-KEPT_OUTPUT).toWellFormed()
}
