import type { VNode } from 'preact'
import { dollars } from '../../../formats/numbers.js'
import { escapeControls } from '../../../formats/phrases.js'
import type { SharedBudget } from '../../api-types.js'
import { Gauge } from '../parts/gauges.js'

const PERIODS = { day: ', today', month: ', this month' }

/** What all the runs that share a budget have used of it. */
export function SharedBudgetGauge({ budget, isBreached }: { budget: SharedBudget; isBreached: boolean }): VNode {
  const { name, per, max_usd, spent_usd, reserved_usd } = budget
  const used = spent_usd + reserved_usd
  return (
    <Gauge
      isBreached={isBreached}
      gauge={{
        cap: 'max_usd',
        label: `shared: ${escapeControls(name)}${per ? PERIODS[per] : ''}`,
        used: dollars(used),
        limit: dollars(max_usd),
        share: used === 0 ? 0 : Math.min(1, used / max_usd),
        unconfirmed: reserved_usd > 0 ? dollars(reserved_usd) : undefined,
      }}
    />
  )
}
