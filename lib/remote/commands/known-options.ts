// The names of the options that the commands take, for `assertKnown`.
import { REMOTE_OPTIONS, type OptionNames, type RemoteOptions } from '../options.js'
import type { HostingOptions } from './deliver.js'
import type { PlanOptions } from './handoff-plan.js'
import type { LaunchOptions } from './launch.js'

export const RESUME_OPTIONS: OptionNames<RemoteOptions & LaunchOptions & HostingOptions> = {
  ...REMOTE_OPTIONS,
  ...{ answers: true, retry: true, keep: true, envelope: true, override: true, model: true, baseUrl: true },
  ...{ maxHours: true, setup: true, env: true, mirror: true, needGpu: true },
}

export const HANDOFF_OPTIONS: OptionNames<PlanOptions & LaunchOptions & HostingOptions> = {
  ...RESUME_OPTIONS,
  ...{ run: true, flow: true, input: true, id: true, workspace: true, snapshots: true, dirty: true },
}
