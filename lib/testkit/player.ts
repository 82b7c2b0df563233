import { fork, type ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { KEY_VARIABLES } from '../providers/index.js'
import { after } from '../timers.js'
import type { Fate } from './verdict.js'

/** How long a scenario that has overrun gets to end its commands, before it is killed. */
const WIND_UP_SECONDS = 2

/** What the process is told for each scenario. */
export interface Brief {
  scenario: string
  /** The `opening` is a run up to its first model call, and the `rest` is a resume of that. */
  part: 'opening' | 'rest' | 'whole'
  flow: string
  envelope: string
  id: string
  dir: string
  workspace: string
  input?: unknown
  /** Keys and typed values to lay over the input. */
  sets: [string, string][]
  answers: Record<string, string>
  /** A live model, to rehearse against instead of the hostile ones. */
  model?: string
  baseUrl?: string
}

/** What it tells, as soon as it knows, since it may yet be killed. */
export interface Report extends Omit<Fate, 'overran'> {
  /** A model that the flow names. */
  model?: string
  /** That the run has ended, and whether it has left anything in the process that another could notice. */
  done?: 'clean' | 'spoilt'
}

/** Owns the process that plays scenarios. It is kept from one to the next, unless it has died or is spoilt. */
export class Player {
  /** The models that the flow has named. */
  readonly models = new Set<string>()
  private child?: ChildProcess

  constructor(
    private readonly maxSeconds: number,
    private readonly signal?: AbortSignal,
  ) {}

  async play(brief: Brief): Promise<Fate> {
    const { maxSeconds, signal } = this
    signal?.throwIfAborted()
    const child = this.child?.connected ? this.child : (this.child = start(brief))
    const fate: Fate = {}
    const stop = (): void => {
      child.kill('SIGTERM')
      setTimeout(() => child.kill('SIGKILL'), WIND_UP_SECONDS * 1000).unref()
    }
    const cancel = after(maxSeconds, () => {
      fate.overran = maxSeconds
      stop()
    })
    signal?.addEventListener('abort', stop)
    try {
      const ending = await new Promise<Report['done']>((resolve, reject) => {
        child.on('message', ({ model, done, ...facts }: Report) => {
          if (model !== undefined) this.models.add(model)
          Object.assign(fate, { ...facts, ...fate })
          if (done) resolve(done)
        })
        child.on('close', () => resolve(undefined)).on('error', reject)
        child.send(brief, () => undefined)
      })
      if (ending !== 'clean' || child.killed) await this.dismiss()
    } finally {
      cancel()
      signal?.removeEventListener('abort', stop)
      child.removeAllListeners('message').removeAllListeners('close').removeAllListeners('error')
    }
    signal?.throwIfAborted()
    return fate
  }

  /** Ends the process, with whatever the flow has left running in it. */
  async dismiss(): Promise<void> {
    const { child } = this
    this.child = undefined
    if (child?.kill('SIGKILL')) await once(child, 'exit')
  }
}

function start({ workspace, model }: Brief): ChildProcess {
  const mayHaveKeys = model !== undefined
  const env = Object.entries(process.env).filter(([name]) => mayHaveKeys || !KEY_VARIABLES.includes(name))
  return fork(new URL('./rehearsal-process.js', import.meta.url), {
    env: { ...Object.fromEntries(env), PWD: workspace },
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  })
}
