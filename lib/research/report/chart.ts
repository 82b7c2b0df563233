import type { ClimbSummary, Baseline } from '../climb/records.js'
import { bestOf, formatScore, isKept } from '../climb/rules.js'
import { html, type Markup } from './html.js'
import { STYLE } from './style.js'

const [WIDTH, HEIGHT] = [520, 362]
const PLOT = { left: 72, right: 450, top: 14, bottom: 222 }
/** Experiments that have no score sit in a row under the plot, and the held-out score in a column beside it. */
const [UNSCORED_Y, AXIS_Y, HOLDOUT_X] = [246, 272, 488]

const LEGEND = { top: 304, rowHeight: 22, columnWidth: 150, columns: 3 }

/** The validation score of each experiment, the best so far as a line, and the held-out score with its interval. */
export function chart(climb: ClimbSummary, baseline: Baseline): Markup {
  return html`<figure>${plot(climb, baseline)}</figure>`
}

/** The same as an SVG file. */
export function chartImage(climb: ClimbSummary, baseline: Baseline): string {
  return plot(climb, baseline, STYLE).source
}

function plot({ experiments, holdout, setup }: ClimbSummary, baseline: Baseline, style?: Markup): Markup {
  const scoreOf = (number: number): number =>
    experiments.find((each) => each.number === number)?.score ?? baseline.score
  const needed = experiments.flatMap(({ number, minGain }) => {
    const { score } = bestOf(
      baseline,
      experiments.filter((each) => each.number < number),
    )
    return minGain ? { number, score: setup.direction === 'maximize' ? score + minGain : score - minGain } : []
  })
  const last = experiments.at(-1)?.number ?? 0
  const scores = [...baseline.seeds, ...[...experiments, ...needed].flatMap(({ score }) => score ?? [])]
  const ticks = ticksAround([...scores, ...(holdout ? [holdout.score, ...(holdout.interval ?? [])] : [])])
  const y = scale([Math.min(...ticks), Math.max(...ticks)], [PLOT.bottom, PLOT.top])
  const x = scale([0, Math.max(last, 1)], [PLOT.left + 24, PLOT.right - 16])

  const rises = experiments.filter(isKept).map(({ number, score = 0 }) => `H${x(number)}V${y(score)}`)
  const line = `M${x(0)} ${y(baseline.score)}${rises.join('')}H${x(last)}`
  const every = Math.ceil(last / 7)
  const marks = experiments.map(({ number, title, status, score }) => {
    const mark = score === undefined ? cross(status, x(number), UNSCORED_Y) : dot(status, x(number), y(score))
    const tip = `${number}. ${title}: ${status}${score === undefined ? '' : `, ${formatScore(score)}`}`
    return html`<a href="#experiment-${number}"><title>${tip}</title>${mark}</a>
      ${number % every === 0 && html`<text x="${x(number)}" y="${AXIS_Y}">${number}</text>`}`
  })
  const summary = `Validation ${setup.metric} went from ${formatScore(baseline.score)} to ${formatScore(bestOf(baseline, experiments).score)}.`

  return html`<svg
    xmlns="http://www.w3.org/2000/svg"
    viewBox="0 0 ${WIDTH} ${HEIGHT}"
    role="img"
    aria-label="${summary}"
    font-family="system-ui, sans-serif"
  >
    ${style}
    ${ticks.map(
      (tick) =>
        html`<path class="grid" d="M${PLOT.left} ${y(tick)}H${WIDTH}" />
          <text class="end" x="${PLOT.left - 8}" y="${y(tick) + 4}">${formatScore(tick)}</text>`,
    )}
    <text class="end" x="${PLOT.left - 8}" y="${UNSCORED_Y + 4}">no score</text>
    <text x="${x(0)}" y="${AXIS_Y}">baseline</text>
    ${experiments.map(({ number, parent, score }) => score !== undefined && html`<path class="edge" d="M${x(parent)} ${y(scoreOf(parent))}L${x(number)} ${y(score)}" />`)}
    <path class="base" d="M${x(0)} ${y(baseline.score)}H${x(last)}" />
    <path class="best" d="${line}" />
    ${needed.map(({ number, score }) => dash('needed', x(number), y(score)))} ${legend()}
    ${baseline.seeds.map((score) => dot('seed', x(0), y(score)))} ${marks}
    ${
      holdout?.interval &&
      html`<path
        class="holdout"
        d="M${HOLDOUT_X - 6} ${y(holdout.interval[0])}h12h-6V${y(holdout.interval[1])}h-6h12"
      />`
    }
    ${
      holdout &&
      html`${dot('holdout', HOLDOUT_X, y(holdout.score))} <text x="${HOLDOUT_X}" y="${AXIS_Y}">held out</text>`
    }
  </svg>`
}

function legend(): Markup[] {
  const keys = [
    [dot, 'kept', 'kept'],
    [dot, 'reverted', 'reverted'],
    [cross, 'rejected', 'rejected'],
    [cross, 'failed', 'failed'],
    [dash, 'best', 'best so far'],
    [dash, 'base', 'baseline'],
    [dash, 'edge', 'built on'],
    [dash, 'needed', 'least gain that counts'],
  ] as const
  return keys.map(([mark, kind, label], index) => {
    const x = PLOT.left + (index % LEGEND.columns) * LEGEND.columnWidth
    const y = LEGEND.top + Math.floor(index / LEGEND.columns) * LEGEND.rowHeight
    return html`${mark(kind, x, y)}<text class="start" x="${x + 14}" y="${y + 4}">${label}</text>`
  })
}

function dot(kind: string, x: number, y: number): Markup {
  return html`<circle class="${kind}" cx="${x}" cy="${y}" r="${kind === 'seed' ? 3.5 : 5}" />`
}

function cross(kind: string, x: number, y: number): Markup {
  return html`<path class="${kind}" d="M${x - 4} ${y - 4}l8 8m0 -8l-8 8" />`
}

function dash(kind: string, x: number, y: number): Markup {
  return html`<path class="${kind}" d="M${x - 9} ${y}h18" />`
}

/** Round numbers, evenly spaced, from below the least value to above the greatest. */
function ticksAround(values: readonly number[]): number[] {
  const [min, max] = [Math.min(...values), Math.max(...values)]
  const rough = (max - min || Math.abs(max) / 10 || 1) / 5
  const power = 10 ** Math.floor(Math.log10(rough))
  const gap = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10)
  const first = Math.floor(min / gap)
  const length = Math.max(Math.ceil(max / gap) - first, 1) + 1
  return Array.from({ length }, (_, index) => (first + index) * gap)
}

function scale([from, to]: [number, number], [start, end]: [number, number]): (value: number) => number {
  return (value) => Math.round(start + ((value - from) / (to - from)) * (end - start))
}
