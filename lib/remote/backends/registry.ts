// The one place that lists the backends.
import { z } from 'zod'
import { detachedLauncher, type Job, type Launcher, type RemoteRunDir } from '../host/index.js'
import type { Backend, Billing, Scheduler } from './backend.js'
import { lambdaBackend, rentalIdSchema } from './lambda/index.js'
import { slurmBackend, slurmSchema } from './slurm/index.js'

/** The settings of a target that its host needs too, and that requests therefore carry. */
export const schedulerSettingsSchema = z.object({
  /** Makes it the login node of a cluster, where each run is a job. */
  slurm: slurmSchema.optional(),
})

/** The fields that backends add to a target. */
export const backendSettingsSchema = z.object({
  /** The id of the rental, if the machine is rented from Lambda Cloud. */
  rental: rentalIdSchema.optional(),
  ...schedulerSettingsSchema.shape,
})

type BackendSettings = z.infer<typeof backendSettingsSchema>

const BACKENDS: readonly Backend<BackendSettings>[] = [lambdaBackend, slurmBackend]

/** For a machine that costs nothing. */
const FREE: Billing = {
  charge: () => Promise.resolve({}),
  secondsAllowed: (_handoff, seconds) => Promise.resolve(seconds),
  refund: () => Promise.resolve(undefined),
}

export function billingOf(settings: BackendSettings): Billing {
  return firstOf((backend) => backend.billingOf?.(settings)) ?? FREE
}

export function schedulerOf(settings: BackendSettings): Scheduler | undefined {
  return firstOf((backend) => backend.schedulerOf?.(settings))
}

/** The part of a target that goes into a request. */
export function schedulerSettingsOf(settings: BackendSettings): z.infer<typeof schedulerSettingsSchema> {
  return schedulerSettingsSchema.parse(settings)
}

/** A run that has had a job stays with that scheduler, whether or not the request names one. */
export function launcherOf(runDir: RemoteRunDir, settings: BackendSettings = {}): Launcher {
  return schedulerOf(settings)?.launcher ?? firstOf((backend) => backend.launcherOf?.(runDir)) ?? detachedLauncher
}

export function isQueued(job: Job | undefined): boolean {
  return job !== undefined && BACKENDS.some((backend) => backend.isQueued?.(job))
}

function firstOf<Result>(ask: (backend: Backend<BackendSettings>) => Result | undefined): Result | undefined {
  return BACKENDS.map(ask).find((result) => result !== undefined)
}
