// Every target is a machine that is reached over SSH. A backend adds to that: a price, a scheduler, or both.
import type { Handoff, HandoffEntry } from '../../run/index.js'
import type { Job, Launcher, RemoteRunDir, WatchdogConfig } from '../host/index.js'
import type { RemoteOptions } from '../options.js'

/** What a backend adds. `Settings` is its part of a target, and each member returns nothing for another's target. */
export interface Backend<Settings> {
  /** Called with a target, or with a run's `handoff` record, which holds what `Billing.charge` returned. */
  billingOf?(settings: Settings): Billing | undefined
  schedulerOf?(settings: Settings): Scheduler | undefined
  /** On the host: the launcher for a run that this backend has started before. */
  launcherOf?(runDir: RemoteRunDir): Launcher | undefined
  /** Whether one of this backend's jobs is waiting for a node. */
  isQueued?(job: Job): boolean
}

/** Charges a machine's time against a run's `max_usd`. All of this runs on the caller's machine. */
export interface Billing {
  /** Charges a run in advance, before it is handed off. Refuses if the charge does not fit. */
  charge(request: ChargeRequest): Promise<Charge>
  /** Cuts the time that a run asks for to what has been paid for. Refuses if none is left. */
  secondsAllowed(handoff: Handoff, seconds: number): Promise<number>
  /** The unused part of the charge, as a negative amount, for a run that is fetched now. */
  refund(handoff: Handoff): Promise<number | undefined>
}

export interface ChargeRequest extends RemoteOptions {
  /** The run's folder. */
  folder: string
  /** The longest that the run may take. */
  seconds: number
  /** What the run may still spend, if its envelope has `max_usd`. */
  usdLeft?: number
}

/** The fields of a `handoff` record that describe the charge. */
export type Charge = Pick<HandoffEntry, 'rental' | 'usd'>

/** Runs watchdogs as jobs on a cluster. All but `assertRequestsGpu` runs on the host, which is the login node. */
export interface Scheduler {
  launcher: Launcher
  /** Refuses unless its jobs would get a GPU. The login node need not have one. */
  assertRequestsGpu(target: string): void
  /** Refuses unless the cluster would accept a job with these settings. */
  assertAcceptsJobs(): Promise<void>
  /** Submits many runs, in as few job arrays as the cluster allows. */
  submitArray(runDirs: readonly RemoteRunDir[], request: ArrayRequest): Promise<{ id: string; tasks: number }[]>
}

interface ArrayRequest {
  config: WatchdogConfig
  env: Record<string, string>
  /** What the jobs are called in the queue. */
  title: string
  /** The most that may run at once. */
  atOnce?: number
}
