import { fork, type ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { KEY_VARIABLES } from '../providers/index.js'
import { after } from '../timers.js'
import type { ScenarioOutcome } from './verdict.js'

/** How long a timed-out scenario gets to stop its commands before it is killed. */
const GRACE_SECONDS = 2
/** An SDK refuses to start with no key, although its requests will reach only the hostile model. */
const PLACEHOLDER_KEYS = { OPENAI_API_KEY: 'none', ANTHROPIC_API_KEY: 'none' }

/** The message that tells the child process to run one scenario. */
export interface ScenarioRequest {
  scenario: string
  /** `opening` runs up to the first model call, `rest` resumes from there, and `whole` runs from start to end. */
  part: 'opening' | 'rest' | 'whole'
  flow: string
  envelope: string
  id: string
  dir: string
  workspace: string
  input?: unknown
  /** Keys and values, as entered on the command line, that override the input. */
  sets: [string, string][]
  answers: Record<string, string>
  /** Names and values, as entered on the command line, for the flow to receive. */
  messages: [string, string][]
  /** A live model, to rehearse against instead of the hostile ones. */
  model?: string
  baseUrl?: string
}

/** A message from the child process. Each fact is sent as soon as it is known, since the process may be killed. */
export interface ScenarioReport extends Omit<ScenarioOutcome, 'timedOutAfter'> {
  /** A model that the flow names. */
  model?: string
  /** Set when the run has ended. `dirty` means that it left process state that could affect the next scenario. */
  done?: 'clean' | 'dirty'
}

/** Owns the child process that runs scenarios. The process is reused unless it has died or is dirty. */
export class ScenarioRunner {
  /** The models that the flow has named. */
  readonly models = new Set<string>()
  private child?: ChildProcess

  constructor(
    private readonly maxSeconds: number,
    private readonly signal?: AbortSignal,
  ) {}

  async play(request: ScenarioRequest): Promise<ScenarioOutcome> {
    const { maxSeconds, signal } = this
    signal?.throwIfAborted()
    const child = this.child?.connected ? this.child : (this.child = start(request))
    const outcome: ScenarioOutcome = {}
    const stop = (): void => {
      child.kill('SIGTERM')
      setTimeout(() => child.kill('SIGKILL'), GRACE_SECONDS * 1000).unref()
    }
    const cancel = after(maxSeconds, () => {
      outcome.timedOutAfter = maxSeconds
      stop()
    })
    signal?.addEventListener('abort', stop)
    try {
      const ending = await new Promise<ScenarioReport['done']>((resolve, reject) => {
        child.on('message', ({ model, done, ...facts }: ScenarioReport) => {
          if (model !== undefined) this.models.add(model)
          Object.assign(outcome, { ...facts, ...outcome })
          if (done) resolve(done)
        })
        child.on('close', () => resolve(undefined)).on('error', reject)
        child.send(request, () => undefined)
      })
      if (ending !== 'clean' || child.killed) await this.kill()
    } finally {
      cancel()
      signal?.removeEventListener('abort', stop)
      child.removeAllListeners('message').removeAllListeners('close').removeAllListeners('error')
    }
    signal?.throwIfAborted()
    return outcome
  }

  /** Kills the child process, with whatever the flow has left running in it. */
  async kill(): Promise<void> {
    const { child } = this
    this.child = undefined
    if (child?.kill('SIGKILL')) await once(child, 'exit')
  }
}

function start({ workspace, model }: ScenarioRequest): ChildProcess {
  const mayHaveKeys = model !== undefined
  const env = Object.entries(process.env).filter(([name]) => mayHaveKeys || !KEY_VARIABLES.includes(name))
  return fork(new URL('./rehearsal-process.js', import.meta.url), {
    env: { ...Object.fromEntries(env), ...(!mayHaveKeys && PLACEHOLDER_KEYS), PWD: workspace },
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  })
}
