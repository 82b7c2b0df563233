// What the flow has done with the promise of a step. JavaScript does not tell a promise that it has lost a race, or that
// nothing awaits it. But `await` reads its constructor, and `Promise.race` passes all of its promises the same callback.

/** One call of a step, as its caller has treated it. */
export interface Call {
  /** The step's id. Until it has one, the id that the first step of its name would have. */
  id: string
  /** Whether any code has taken an interest in how it ends. */
  isAwaited: boolean
  /** Whether its result is decided, and on its way to the caller. */
  isReturning: boolean
  /** The `seq` of the latest result that the flow had received when it made the call. */
  after: number
  interest?: Interest
}

/** The promises that were passed to one `Promise.race`, `Promise.all` or the like, as far as they come from steps. */
interface Group {
  members: { interest: Interest; promise: Promise<unknown>; onFulfilled: unknown; onRejected: unknown }[]
  isRace: boolean
  isDecided: boolean
}

/** One call of `then`, with the interest in the promise that it returned. */
interface Subscription {
  next: Interest
  /** False for a `catch`, which passes the value on. */
  usesValue: boolean
  /** Set if the callbacks settle another promise. */
  group?: Group
  /** Whether `Promise.race`, `Promise.all` or the like made the call. */
  isCombined: boolean
}

/** Who is waiting for a step's promise, or for one that was derived from it with `then`, `catch` or `finally`. */
class Interest {
  awaits = 0
  readonly subscriptions: Subscription[] = []

  constructor(readonly call: Call) {}

  /** Whether all that waited for it were races, which another step has won. Awaiting it again makes this false. */
  get hasLost(): boolean {
    const heard = this.subscriptions.filter(({ usesValue, next }) => usesValue || next.isHeard)
    const isLost = ({ group, next }: Subscription): boolean => (group?.isRace ? this.isBeatenIn(group) : next.hasLost)
    return this.awaits === 0 && heard.length > 0 && heard.every(isLost)
  }

  get isRacing(): boolean {
    return this.subscriptions.some(({ group, next }) => group?.isRace === true || next.isRacing)
  }

  /** Whether some code is paused until it settles. */
  get isBlocking(): boolean {
    return this.awaits > 0 || this.subscriptions.some(({ group, next }) => group !== undefined || next.isBlocking)
  }

  /** Whether it is combined only with promises that are not steps', and which may be busy with anything. */
  get hasUnseenPeers(): boolean {
    return this.subscriptions.some(
      ({ isCombined, group, next }) => (isCombined && group?.members.length === 1) || next.hasUnseenPeers,
    )
  }

  private get isHeard(): boolean {
    return this.awaits + this.subscriptions.length > 0
  }

  private isBeatenIn({ isDecided, members }: Group): boolean {
    return isDecided || members.some(({ interest: { call } }) => call !== this.call && call.isReturning)
  }
}

const INTEREST = Symbol('interest')
type Watched = Promise<unknown> & { [INTEREST]?: Interest }
type Callback = ((value: unknown) => unknown) | null | undefined

const groups = new WeakMap<object, Group>()

// A subclass would see all of this too, but would make every `await` of a step take more turns than that of a plain promise.
const WATCHED: object = Object.create(Promise.prototype, {
  constructor: {
    get(this: Watched) {
      const interest = this[INTEREST]
      if (interest) interest.call.isAwaited = true
      if (interest) interest.awaits++
      return Promise
    },
  },
  then: { value: subscribe, writable: true, configurable: true },
}) as object

/** From now on, keeps track of who waits for the promise of this call. */
export function watchInterest(promise: Promise<unknown>, call: Call): void {
  call.interest = watch(promise, call)
}

function watch(promise: Promise<unknown>, call: Call): Interest {
  const interest = new Interest(call)
  Object.setPrototypeOf(Object.assign(promise, { [INTEREST]: interest }), WATCHED)
  return interest
}

function subscribe(this: Watched, onFulfilled: Callback, onRejected: Callback): Promise<unknown> {
  const derived = plainThen(this, onFulfilled, onRejected)
  const interest = this[INTEREST]
  if (!interest) return derived
  const group = isResolver(onFulfilled) ? join({ interest, promise: this, onFulfilled, onRejected }) : undefined
  // A combinator has just read the constructor, as an `await` would.
  const isCombined = group !== undefined && interest.awaits > 0
  if (isCombined) interest.awaits--
  interest.subscriptions.push({
    next: watch(derived, interest.call),
    usesValue: Boolean(onFulfilled),
    group,
    isCombined,
  })
  return derived
}

/** The real `then` reads the constructor too, which is no `await`. */
function plainThen(promise: Watched, onFulfilled: Callback, onRejected: Callback): Promise<unknown> {
  const derived = Promise.prototype.then.call(promise, onFulfilled, onRejected)
  if (promise[INTEREST]) promise[INTEREST].awaits--
  return derived
}

/** The functions that settle a promise are native, and have no name. */
function isResolver(callback: Callback): callback is NonNullable<Callback> {
  return typeof callback === 'function' && callback.name === '' && String(callback).includes('[native code]')
}

function join(member: Group['members'][number]): Group {
  const callbacks = [member.onFulfilled, member.onRejected].filter((each) => typeof each === 'function')
  const known = callbacks.map((each) => groups.get(each)).find(Boolean)
  const group = known ?? { members: [], isRace: false, isDecided: false }
  for (const callback of callbacks) groups.set(callback, group)
  const [first] = group.members
  group.members.push(member)
  if (!first || first.onFulfilled !== member.onFulfilled) return group

  const decide = (): boolean => (group.isDecided = true)
  // `Promise.any` is not decided by a rejection, and passes each promise another callback for one.
  const onRejected = first.onRejected === member.onRejected ? decide : () => undefined
  for (const { promise } of group.isRace ? [member] : group.members) void plainThen(promise, decide, onRejected)
  group.isRace = true
  return group
}
