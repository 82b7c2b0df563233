import { useContext } from 'preact/hooks'
import type { RunView } from '../../api-types.js'
import type { InboxView } from '../../list-types.js'
import { get, runPath } from '../api.js'
import { useLoaded, useTick } from '../hooks.js'
import { SourceContext } from '../source.js'

const POLL_MS = 500
const NOTHING: InboxView = { receivers: [], messages: [], answers: [], is_stopping: false }

/** A run's inbox. The run's stream has only what is in the journal, so this polls. */
export function useInbox({ id, status }: RunView): InboxView {
  const { isLive } = useContext(SourceContext)
  const isReachable = isLive && ['running', 'waiting', 'interrupted', 'crashed'].includes(status)
  const load = (): Promise<InboxView> => (isReachable ? get(runPath(id, '/inbox')) : Promise.resolve(NOTHING))
  const { value = NOTHING } = useLoaded(load, `${status} ${useTick(POLL_MS, isReachable)}`)
  return isReachable ? value : NOTHING
}

/** The latest warning with this code about a step, and its number among the run's warnings. */
export function latestWarning(
  { warnings, warning_count }: RunView,
  code: string,
  step: string,
): { number: number; message: string } | undefined {
  const index = warnings.findLastIndex((warning) => warning.code === code && warning.step === step)
  const warning = warnings[index]
  return warning && { number: warning_count - warnings.length + index, message: warning.message }
}
