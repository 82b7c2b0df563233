// The only way from generic code to a backend. See `backend.ts` for the interface, and `registry.ts` for the list.
export type { Charge } from './backend.js'
export {
  backendSettingsSchema,
  billingOf,
  isQueued,
  launcherOf,
  schedulerOf,
  schedulerSettingsOf,
  schedulerSettingsSchema,
} from './registry.js'
