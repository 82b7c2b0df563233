import { unconfirmedNote, type Charge } from '../../envelope.js'
import { listOf } from '../../formats/phrases.js'
import { doubtsOf } from '../climb/doubts.js'
import type { ClimbSummary, Baseline, Holdout, StoppedBy } from '../climb/records.js'
import { bestOf, formatScore, gainText, isKept, lineageOf } from '../climb/rules.js'
import { chart } from './chart.js'
import { html, type Markup } from './html.js'
import { STYLE } from './style.js'

const STOP_REASONS: Record<StoppedBy, string> = {
  target: 'It reached its target.',
  patience: 'It stopped after too many experiments in a row that were not kept (patience).',
  experiments: 'It made all of its experiments.',
  limits: 'It spent its limits.',
}

const PROTECTION =
  'No agent or candidate could read the held-out labels from the files that the climb was told of. That does not ' +
  'cover a feature that gives a label away, another copy of the data, or what a model remembers.'

interface Origin {
  runId: string
  branch: string
  /** The name of the folder with the winner's files, beside the report. */
  files?: string
}

/** The report of a climb, finished or not: one file, with no script and nothing to fetch. */
export function reportPage(climb: ClimbSummary, origin: Origin): string {
  const { setup, baseline, experiments } = climb
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'" />
        <title>Hill-climb ${origin.runId}</title>
        ${STYLE}
      </head>
      <body>
        ${cautions(climb).map((caution) => html`<p class="caution">${caution}</p>`)} ${headline(climb)}
        ${
          baseline &&
          html`<h2>
              Validation ${setup.metric} by experiment
              <small>${setup.direction === 'maximize' ? 'higher' : 'lower'} is better</small>
            </h2>
            ${chart(climb, baseline)}`
        }
        ${
          baseline &&
          experiments.length > 0 &&
          html`<h2>Search tree</h2>
            ${tree(climb, baseline)}`
        }
        <h2>The climb</h2>
        <dl>
          ${facts(climb, origin).map(
            ([name, value]) =>
              html`<dt>${name}</dt>
                <dd>${value}</dd>`,
          )}
        </dl>
        ${experiments.length > 0 && html`<h2>Experiments</h2>`} ${experiments.map(entry)}
      </body>
    </html>`.source
}

function headline({ setup, baseline, experiments, holdout, holdoutFailure }: ClimbSummary): Markup {
  if (holdout && baseline) {
    return html`<h1>Held-out ${setup.metric}${holdout.selfReported && ', self-reported'}</h1>
      <p class="headline">${formatScore(holdout.score)}</p>
      ${holdoutText(holdout, bestOf(baseline, experiments).score, baseline)}`
  }
  const why = holdoutFailure
    ? html`<pre>${holdoutFailure}</pre>`
    : html`<p>The climb has not finished. The scores below were used to choose the winner, so they are optimistic.</p>`
  return html`<h1>Held-out ${setup.metric}</h1>
    <p class="headline">Not scored</p>
    ${why}`
}

function holdoutText({ interval, gain, gap }: Holdout, best: number, baseline: Baseline): Markup {
  const compared = gap === 0 ? 'the same' : `${formatScore(Math.abs(gap))} ${gap > 0 ? 'worse' : 'better'}`
  return html`${interval && html`<p>95% bootstrap interval: ${formatScore(interval[0])} to ${formatScore(interval[1])}</p>`}
    ${gain && html`<p><strong>${gainText(gain)}</strong></p>`}
    <p>
      Validation went from ${formatScore(baseline.score)} to ${formatScore(best)}. On the test set the winner did
      ${compared}.
    </p>`
}

/** Every reason to doubt the held-out score. */
export function cautions(climb: ClimbSummary): string[] {
  const { setup, holdout, sandboxed, toolsOutside } = climb
  const { data, scorer } = setup
  const { count = 0, lines = [] } = data?.duplicates ?? {}
  const earlier = holdout?.scoredBefore ?? []
  return [
    ...doubtsOf(climb).map(({ message }) => `This score is in doubt. ${message}`),
    scorer?.runsCandidate === true &&
      "The holdout was not protected: the scorer ran the candidate's code, which could have read the private files.",
    !data &&
      !scorer &&
      'These scores are self-reported: the code under test wrote them, and the harness held no data back from it.',
    !sandboxed && 'The holdout was not protected: commands ran with no sandbox, and could have read its labels.',
    toolsOutside &&
      'The holdout was not protected: an agent outside the climb had tools, and could have read the data.',
    holdout?.interval === null &&
      !holdout.selfReported &&
      `The test set has too few rows or groups to give an interval${scorer ? ', or the scorer gave no score for each example' : ''}.`,
    earlier.length > 0 &&
      `This test set was scored before, in run ${listOf(earlier)}. Choosing the best of such runs makes the score optimistic.`,
    count > 0 &&
      `${count} rows have a duplicate in another set, such as lines ${listOf(lines[0]?.map(String) ?? [])} of the data.`,
  ].filter((caution) => caution !== false)
}

function facts(climb: ClimbSummary, { runId, branch, files }: Origin): [string, string][] {
  const { setup, baseline, experiments, stoppedBy, holdout, spend, commandSeconds } = climb
  const rows = setup.data?.rows
  const tally = `${experiments.filter(isKept).length} kept of ${experiments.length}.`
  const folds = setup.data?.folds ? `, in the first of ${setup.data.folds} folds` : ''
  const known: [string, string | undefined][] = [
    ['Goal', setup.goal],
    ['Experiments', stoppedBy ? `${tally} ${STOP_REASONS[stoppedBy]}` : tally],
    [
      'Minimum gain',
      baseline &&
        (baseline.seeds.length > 1
          ? `More than the noise of both sides, over up to ${baseline.seeds.length} seeds`
          : `${formatScore(baseline.minGain)}, as set`),
    ],
    ['Rows', rows && `${rows.train} train, ${rows.validation} validation, ${rows.test} test${folds}`],
    ['Protected', holdout?.protected ? PROTECTION : undefined],
    ['Cost', `${costOf(spend)} · ${commandSeconds.toFixed(1)} s of training and checks`],
    ['Best commit', `${(baseline ? bestOf(baseline, experiments) : setup).commit.slice(0, 10)} on ${branch}`],
    ['Its files', files && `${files}, beside this report`],
    ['Run', runId],
  ]
  return known.filter((fact): fact is [string, string] => fact[1] !== undefined)
}

/** Each experiment under the one that it built on. The winner's line is in bold. */
function tree({ experiments }: ClimbSummary, baseline: Baseline): Markup {
  const winners = lineageOf(experiments, bestOf(baseline, experiments).experiment)
  const branchesOf = (parent: number): Markup[] =>
    experiments
      .filter((experiment) => experiment.parent === parent)
      .map((experiment) => {
        const { number, title, status, score } = experiment
        const branches = branchesOf(number)
        return html`<li>
          <a href="#experiment-${number}" class="${winners.includes(experiment) && 'winner'}">${number}. ${title}</a>
          <span class="${status}">${score !== undefined && formatScore(score)} ${status}</span>
          ${
            branches.length > 0 &&
            html`<ul>
              ${branches}
            </ul>`
          }
        </li>`
      })
  return html`<div class="tree">
    <b>Baseline</b> ${formatScore(baseline.score)}
    <ul>
      ${branchesOf(0)}
    </ul>
  </div>`
}

function entry(experiment: ClimbSummary['experiments'][number]): Markup {
  const { number, title, plan, status, reason, score, diff, spend, refusals, doubts = [], seeds = [] } = experiment
  const [verdict = '', ...output] = reason.split('\n')
  return html`<article id="experiment-${number}">
    <header>
      <h3>${number}. ${title}</h3>
      <span>${score !== undefined && formatScore(score)}</span> <span class="${status}">${status}</span>
    </header>
    <p>${verdict.split('`').map((words, index) => (index % 2 === 0 ? words : html`<code>${words}</code>`))}</p>
    ${seeds.length > 1 && html`<p class="note">By seed: ${seeds.map(formatScore).join(', ')}</p>`}
    ${doubts.map(({ message }) => html`<p class="caution">${message}</p>`)}
    ${refusals.map((refusal) => html`<p class="note">Refused: ${refusal}</p>`)}
    ${output.length > 0 && html`<pre>${output.join('\n')}</pre>`}
    <details ${status === 'kept' && html`open`}>
      <summary>${diff ? 'Plan and diff' : 'Plan'} · ${costOf(spend)}</summary>
      <p class="text">${plan}</p>
      ${diff && html`<pre>${diff.trimEnd().split('\n').map(diffLine)}</pre>`}
    </details>
  </article>`
}

function diffLine(line: string): Markup {
  const isNote = /^(diff |index |@@|--- (a\/|\/dev)|\+\+\+ (b\/|\/dev))/.test(line)
  const kind = isNote ? 'note' : line.startsWith('+') ? 'added' : line.startsWith('-') ? 'removed' : 'same'
  return html`<span class="${kind}">${`${line}\n`}</span>`
}

function costOf({ usd, rounds, input_tokens, output_tokens, unconfirmed }: Charge): string {
  const note = unconfirmed ? `, ${unconfirmedNote({ unconfirmed })}` : ''
  const dollars = usd === null ? 'Price unknown' : `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`
  return `${dollars} · ${rounds} model call${rounds === 1 ? '' : 's'} · ${(input_tokens + output_tokens).toLocaleString('en-US')} tokens${note}`
}
