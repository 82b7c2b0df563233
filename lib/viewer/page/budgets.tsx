import type { VNode } from 'preact'
import { dollars } from '../../formats/numbers.js'
import { escapeControls } from '../../formats/phrases.js'
import type { BudgetOverview } from '../list-types.js'
import { Meter, toneOfShare } from './parts/gauges.js'

/** What is left of each shared budget. */
export function Budgets({ budgets }: { budgets: BudgetOverview[] }): VNode {
  return (
    <section class="budgets" aria-label="Shared budgets">
      {budgets.map(({ name, period, max_usd, left_usd, reserved_usd }) => {
        const share = left_usd === 0 ? 1 : 1 - left_usd / max_usd
        return (
          <div key={`${name} ${period}`} class={`card gauge ${left_usd === 0 ? 'bad' : toneOfShare(share)}`}>
            <span class="label">
              Shared budget <b>{escapeControls(name)}</b> {period !== 'all' && `for ${period}`}
            </span>
            <span class="figures">
              <b>{dollars(left_usd)} left</b> of {dollars(max_usd)}
              {reserved_usd > 0 && `, ${dollars(reserved_usd)} reserved`}
            </span>
            <Meter label={name} share={share} text={`${dollars(left_usd)} left of ${dollars(max_usd)}`} />
          </div>
        )
      })}
    </section>
  )
}
