import { AsyncLocalStorage } from 'node:async_hooks'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { StepbookError } from '../../errors.js'
import { OWN_URL } from '../../installation.js'
import { StepIdAllocator } from '../replay/index.js'
import { baseId, type Details, type PastStep } from '../state/index.js'
import { encode } from '../values/index.js'
import type { Run } from './run.js'
import type { Scope } from './scope.js'
import { suspend } from './suspend.js'
import type { Answer, InheritedContext, StepHandle, Suspension } from './verb.js'

const storage = new AsyncLocalStorage<Frame | undefined>()

/** Where a flow's code runs: the flow function itself, or one attempt of a step. A step finds its parent by this. */
export class Frame implements StepHandle {
  readonly id: string
  readonly inherited: InheritedContext
  /** Fields for the records of this attempt. */
  details?: Details
  private allocators?: Map<string, StepIdAllocator>

  constructor(
    readonly run: Run,
    readonly scope: Scope,
    /** Added to the ids of the steps that are called in here, if they are auxiliary steps. */
    private readonly mark = '',
  ) {
    this.id = scope.id
    this.inherited = scope.inherited
  }

  /** Runs code with this as the current frame. */
  call<Result>(code: () => Result): Result {
    return storage.run(this, code)
  }

  /** The allocator for the steps of this name that are called in here. */
  idsFor(name: string): StepIdAllocator {
    let allocator = (this.allocators ??= new Map<string, StepIdAllocator>()).get(name)
    if (!allocator) {
      const { history, values, fingerprint } = this.run
      const firstId = baseId(this.id, name) + this.mark
      allocator = new StepIdAllocator(firstId, history, (input) => fingerprint(values.read(input)))
      this.allocators.set(name, allocator)
    }
    return allocator
  }

  get past(): PastStep | undefined {
    return this.scope.past
  }

  get signal(): AbortSignal {
    return this.scope.signal
  }

  get isOver(): boolean {
    // This scope is an attempt's. Its parent is the step's, which finishes only once the result is recorded.
    return this.scope.cancelled !== undefined || (this.scope.parent?.isFinished ?? false)
  }

  get isModelCall(): boolean {
    return this.details?.model !== undefined
  }

  now(): number {
    return this.run.clock.now()
  }

  annotate(details: Details): void {
    this.details = { ...this.details, ...details }
  }

  warn(code: string, message: string): void {
    outsideFrames(() => this.run.warn(code, message, this.id))
  }

  warnOnce(code: string, message: string, subject?: string): void {
    outsideFrames(() => this.run.warnOnce(code, message, this.id, subject))
  }

  suspend(until: Suspension): Promise<Answer | undefined> {
    return outsideFrames(() => suspend(this.run, this.scope, until))
  }

  accept({ item }: Answer): boolean {
    if (!item) return true
    const mustLeave = this.scope.cancelled !== undefined || (item.type === 'message' && !this.scope.isWanted)
    if (mustLeave || !this.run.mailbox.take(item)) return false
    this.annotate({ message_id: item.id, sent_at: item.at })
    return true
  }

  reject({ item }: Answer, code: string, message: string): void {
    if (item) outsideFrames(() => this.run.skip(item, code, message, this.id))
    else this.warn(code, message)
  }

  recordFor(name: string, input: unknown): PastStep | undefined {
    return this.idsFor(name).peek(encode(input, 'input'))
  }

  refuse(error: unknown): Promise<never> {
    this.run.refuse(error)
    return this.scope.halt()
  }
}

/** Runs the engine's own code, so that its timers and its writes are not taken for the flow's. */
export function outsideFrames<Result>(code: () => Result): Result {
  return storage.run(undefined, code)
}

/** The step that the caller is running in, as a verb sees it. */
export function currentStep(): StepHandle {
  return currentFrame()
}

/** The frame that the caller is running in, if it is in a run. */
export function frameIfAny(): Frame | undefined {
  return storage.getStore()
}

/** The frame that the caller is running in. Throws if there is none. */
export function currentFrame(): Frame {
  const frame = storage.getStore()
  if (frame) return frame
  const other = copies.find(({ isInRun }) => isInRun())
  if (other) {
    throw new StepbookError(
      'two_copies',
      `this program has loaded two copies of Stepbook. The run was started by the one in ${other.folder}, and this ` +
        `step is from the one in ${OWN_FOLDER}. Keep one: "npm ls stepbook" shows what needs each, and a library ` +
        'should have stepbook as a peer dependency.',
    )
  }
  throw new StepbookError(
    'outside_run',
    'a step was called outside a run. Call it from a flow that the stepbook command or runFlow() has started.',
  )
}

// Two copies of the package cannot share a run: they may be of different versions, and each knows only its own classes.
// So each registers on the global object, and the other can then say what is wrong. This shape must never change.
const COPIES = Symbol.for('stepbook.copies')
const copies = ((globalThis as { [COPIES]?: { folder: string; isInRun: () => boolean }[] })[COPIES] ??= [])
const OWN_FOLDER = path.dirname(fileURLToPath(OWN_URL))
copies.push({ folder: OWN_FOLDER, isInRun: () => storage.getStore() !== undefined })
