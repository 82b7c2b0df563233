import type { VNode } from 'preact'
import { escapeControls } from '../../../formats/phrases.js'
import type { ClimbView } from '../../api-types.js'
import { runLink } from '../route.js'
import { asOnTerminal } from './terminal.js'

export function Climb({ run, climb }: { run: string; climb: ClimbView }): VNode {
  const { step: id, goal, metric, direction, chart, holdout, cautions, experiments } = climb
  return (
    <div class="climb stack">
      <h3>
        <a href={runLink(run, id)}>{escapeControls(id)}</a> <small title={goal}>{escapeControls(goal)}</small>
      </h3>
      {holdout ? (
        <p>
          Held-out {metric} <b>{holdout.score}</b>{' '}
          {holdout.interval && <small>95% interval {holdout.interval.join(' to ')}</small>}
          {holdout.gain && <span class="gain">{holdout.gain}</span>}
        </p>
      ) : (
        <p class="hint">
          There is no held-out score. Those below were used to choose the winner, so they are optimistic.
        </p>
      )}
      {cautions.map((caution) => (
        <p class="notice attention">{caution}</p>
      ))}
      {chart && (
        <figure>
          <figcaption>
            Validation {metric} by experiment: {direction === 'maximize' ? 'higher' : 'lower'} is better
          </figcaption>
          {/* As an image, nothing in it can run. */}
          <img
            src={`data:image/svg+xml,${encodeURIComponent(chart.toWellFormed())}`}
            alt={`Chart of validation ${metric}`}
          />
        </figure>
      )}
      <table>
        {experiments.map(({ number, parent, step, title, status, reason, score }) => (
          <tr key={number}>
            <td class="number">{number}</td>
            <th scope="row">
              <a href={runLink(run, step)}>{escapeControls(title)}</a>
              <small>{escapeControls(asOnTerminal(reason))}</small>
            </th>
            <td class="parent">on {parent === 0 ? 'baseline' : parent}</td>
            <td class="number">{score}</td>
            <td class={status}>{status}</td>
          </tr>
        ))}
      </table>
    </div>
  )
}
