// Looks for a single feature that all but gives the label. Each check counts the mistakes of a simple rule, and the
// mistakes that the rule would make by chance. A feature that is merely strong makes too many to be doubted.
import { listOf } from '../../formats/phrases.js'
import { seededRandom, shuffled } from '../random.js'
import { groupsOf } from '../statistics.js'
import { isMissing, numberIn, textOf } from './cells.js'
import { extensionOf } from './files.js'
import type { Timeline } from './time.js'
import type { DataWarning, Row } from './types.js'

/** About how many rows a check looks at, so that its cost does not grow with the table. */
const SAMPLE_SIZE = 2000
/** The share of chance's mistakes that a leak may make. The best feature of Fisher's irises makes about 0.1. */
const MAX_MISTAKES = 0.04
/** A lag column is also wrong wherever one series ends and the next begins. */
const MAX_LAG_MISTAKES = 0.15
/** How many mistakes chance must make, for a rule's success to be more than luck. */
const MIN_EVIDENCE = 12
/** A real measurement can separate the classes of a small table, so it takes more to doubt one. */
const MIN_EVIDENCE_AGAINST_MEASUREMENT = 50
/** A label with more values than this is also checked as a quantity. */
const MAX_LEVELS = 20
/** In rows. It covers a year of days. */
const MAX_LAG = 400

/** A missing value is the empty string. */
type Value = number | string
type Column = (row: Row) => Value
type Check = (feature: Column) => boolean

interface SplitRows {
  /** What messages call the source. */
  name: string
  /** In the order of the source. */
  rows: readonly Row[]
  /** As in `Partition`. */
  parts: readonly Row[][]
  label: string
  features: readonly string[]
  group?: string
  files?: string
  timeline?: Timeline
}

/** The rows as the checks need them. */
interface Data extends SplitRows {
  labelOf: Column
  /** In order of time if there is one, and otherwise as in the source. */
  ordered: readonly Row[]
  /** In a random order, which is the same for every seed of the split. */
  mixed: readonly Row[]
  /** The rows of each value of the label, in a random order. */
  classes: readonly Row[][]
}

/** Doubts about a split, with at most one for each kind of leak. They name columns, and no row or label. */
export function findLeaks(split: SplitRows): DataWarning[] {
  const { name, rows, label, features, files, timeline } = split
  const labelOf = remembered(columnOf(label))
  const mixed = shuffled(rows, seededRandom(0))
  const ordered = timeline ? rows.toSorted((a, b) => timeline.timeOf(a) - timeline.timeOf(b)) : rows
  const data = { ...split, labelOf, ordered, mixed, classes: groupsOf(mixed, labelOf) }
  const sample = sampleOfClasses(data)
  const separates = separatesClasses(data, sample)
  const tracks = tracksLabel(data, 0)
  const lagChecks = [holdsLabelAtOffset(data), holdsOtherLabels(data), tracksLabel(data, -1), tracksLabel(data, 1)]

  const kinds: { code: string; checks: Check[]; problem: string }[] = [
    {
      code: 'label_in_text',
      checks: [namesClass(data, sample)],
      problem: 'the name of the class is written in COLUMNS. Add it to drop, or give it as files if it holds paths.',
    },
    {
      code: 'label_in_feature',
      checks: [separates, tracks],
      problem:
        'the label can be read from COLUMNS alone, as from a copy of it, or an id that was given out in its order. ' +
        'Add it to drop, unless it is known before the label is. If it names what several rows share, give it as group.',
    },
    {
      code: 'label_in_other_row',
      checks: lagChecks,
      problem:
        "another row's label is held in COLUMNS, as in a lag or a lead. A script sees all held-out rows at once, so it " +
        'can look their labels up. Add it to drop, or split by time and lag by more than a held-out set is long.',
    },
  ]
  const found = features
    .filter((column) => column !== files)
    .map((column) => {
      const feature = remembered(columnOf(column))
      return { column, kind: kinds.find(({ checks }) => checks.some((check) => check(feature))) }
    })
  const doubts = kinds.flatMap((kind) => {
    const columns = found.filter((each) => each.kind === kind).map(({ column }) => `"${column}"`)
    if (columns.length === 0) return []
    return { code: kind.code, message: kind.problem.replace('COLUMNS', () => listOf(columns, 20)) }
  })

  if (files !== undefined && separates(({ cells }) => extensionOf(textOf(cells[files])))) {
    const message = `the extensions of the files in "${files}" tell their classes. Convert all files to one format.`
    doubts.push({ code: 'label_in_extension', message })
  }
  if (timeline && isSortedByClass(data)) {
    const message = 'in order of time the rows are sorted by label, so their order gives it away. Split without time.'
    doubts.push({ code: 'label_in_order', message })
  }
  if (timeline && overlapInTime(split.parts, timeline)) {
    const message =
      'the sets that the key names overlap in time, so scripts train on what came later. Fix the key, or leave it out.'
    doubts.push({ code: 'sets_overlap', message })
  }
  return doubts.map(({ code, message }) => ({ code, message: `${name}: ${message}` }))
}

/** As many rows of each class, so that a rare one counts. It is empty if most labels do not recur. */
function sampleOfClasses({ rows, classes }: Data): Row[] {
  if (classes.length > rows.length / 3) return []
  const each = Math.max(5, Math.ceil(SAMPLE_SIZE / classes.length))
  const chosen = classes.slice(0, SAMPLE_SIZE).flatMap((members) => members.slice(0, each))
  return shuffled(chosen, seededRandom(1))
}

/** Sorted by the feature, each row has the class of the row before it, except where a class begins. */
function separatesClasses({ labelOf, group, timeline }: Data, sample: readonly Row[]): Check {
  const classCount = new Set(sample.map(labelOf)).size
  const chanceOfChange = impurityOf(sample, labelOf)
  // A label that lasts for a while follows any feature that drifts, but only within a period, so that is no leak.
  const inTime = timeline && sample.toSorted((a, b) => timeline.timeOf(a) - timeline.timeOf(b))
  const changesInTime = inTime ? changesIn(neighboursIn(inTime), labelOf) : Infinity
  const groupOf = group === undefined ? undefined : remembered(columnOf(group))

  return (feature) => {
    const sorted = sample
      .map((row) => ({ row, key: sortKeyOf(feature(row)) }))
      .sort((a, b) => compare(a.key, b.key))
      .map(({ row }) => row)
    // A group's rows are in one set, so what they tell of each other is of no use.
    const pairs = neighboursIn(sorted).filter(([a, b]) => !groupOf || groupOf(a) !== groupOf(b))
    const chance = Math.min(pairs.length * chanceOfChange, changesInTime) - (classCount - 1)
    const mistakes = changesIn(pairs, labelOf) - (classCount - 1)
    if (mistakes > MAX_MISTAKES * chance) return false
    const values = [...new Set(sample.map(feature))]
    return chance >= (isMeasurement(values, classCount, pairs.length) ? MIN_EVIDENCE_AGAINST_MEASUREMENT : MIN_EVIDENCE)
  }
}

/** Whether these distinct values are numbers, and neither codes for the classes nor a run of ids. */
function isMeasurement(values: readonly Value[], classCount: number, pairCount: number): boolean {
  const numbers = values.filter((value) => typeof value === 'number')
  const isId = numbers.length > pairCount && numbers.every(Number.isInteger)
  return numbers.length > classCount && !isId
}

/** Of two rows from different classes, each has its own class's name more often than the other row does. */
function namesClass({ label, labelOf }: Data, sample: readonly Row[]): Check {
  const pairs = neighboursIn(sample).filter(([a, b]) => labelOf(a) !== labelOf(b))
  const nameOf = remembered(({ cells }) => {
    const words = wordsOf(textOf(cells[label]))
    // A longer name may be part of a word, as in `cats`. A digit or a letter must stand alone.
    return /^ \p{L}{3}/u.test(words) ? words.trim() : words
  })
  return (feature) => {
    const textIn = remembered((row) => wordsOf(String(feature(row))))
    const count = (text: Row, name: Row): number => textIn(text).split(nameOf(name)).length
    const isNamed = ([a, b]: [Row, Row]): boolean =>
      typeof feature(a) === 'string' && count(a, a) + count(b, b) > count(a, b) + count(b, a)
    return pairs.length >= MIN_EVIDENCE && mostly(pairs, isNamed, MAX_MISTAKES)
  }
}

/**
 * The feature rises and falls with the label of the row that is `offset` further on. That must hold between random
 * rows, and also between consecutive ones, where a trend that the two merely share does not help.
 */
function tracksLabel({ ordered, classes, labelOf, timeline }: Data, offset: number): Check {
  if (classes.length <= MAX_LEVELS) return () => false
  const indexes = positionsIn(ordered)
  const movesFrom = (others: readonly number[]): Move[] =>
    indexes.flatMap((index, at) => {
      const other = others[at] ?? NaN
      const [from, to, before, after] = [index, other, index + offset, other + offset].map((each) => ordered[each])
      const sign = before && after ? compare(labelOf(after), labelOf(before)) : 0
      return from && to && sign !== 0 ? { from, to, sign } : []
    })
  const random = movesFrom(indexes.slice(1))
  const consecutive = movesFrom(indexes.map((index) => index + 1))
  // A source that is sorted by label has no falls to compare. Without a time, its order is no trend either.
  const isSorted = [1, -1].some((way) => mostly(consecutive, ({ sign }) => sign === way, MAX_MISTAKES / 4))
  const required = isSorted && !timeline && offset === 0 ? [random] : [random, consecutive]
  return (feature) => required.every((moves) => follows(feature, moves))
}

/** Two rows, and whether the label rises (1) or falls (-1) from one to the other. */
interface Move {
  from: Row
  to: Row
  sign: number
}

function follows(feature: Column, moves: readonly Move[]): boolean {
  let [agreement, featureDrift, labelDrift] = [0, 0, 0]
  for (const { from, to, sign } of moves) {
    const own = compare(feature(to), feature(from))
    agreement += own * sign
    featureDrift += own
    labelDrift += sign
  }
  const way = Math.sign(agreement)
  const mistakes = (moves.length - way * agreement) / 2
  const chance = (moves.length - Math.abs(featureDrift * labelDrift) / moves.length) / 2
  if (mistakes === 0) return chance >= MIN_EVIDENCE
  return chance >= MIN_EVIDENCE_AGAINST_MEASUREMENT && mistakes <= MAX_MISTAKES * chance
}

/** The feature equals the label of the row that is a fixed number of rows away, in the source or in time. */
function holdsLabelAtOffset(data: Data): Check {
  const { rows, ordered, labelOf } = data
  const reveals = revealsIn(data)
  const known = new Set(rows.map(labelOf))
  const reach = Math.min(MAX_LAG, Math.floor(rows.length / 4))
  const offsets = Array.from({ length: reach }, (_, index) => [-1 - index, 1 + index]).flat()

  const checkIn = (order: readonly Row[]): Check => {
    const labels = order.map(labelOf)
    const positions = positionsIn(order)
    return (feature) => {
      const probes = positions
        .map((index) => ({ index, value: feature(order[index] as Row) }))
        .filter(({ value }) => value !== '')
      if (!mostly(probes, ({ value }) => known.has(value), MAX_LAG_MISTAKES)) return false
      const differing = probes.filter(({ index, value }) => value !== labels[index])
      return offsets.some((offset) => {
        const fits = ({ index, value }: (typeof probes)[number]): boolean => value === (labels[index + offset] ?? value)
        if (!mostly(probes, fits, (MAX_LAG_MISTAKES * differing.length) / probes.length)) return false
        // Twice the usual evidence, since many offsets are tried.
        const telling = differing.filter(({ index, value }) => value === labels[index + offset])
        return (
          telling.length >= 2 * MIN_EVIDENCE &&
          telling.some(({ index }) => reveals(order[index] as Row, order[index + offset] as Row))
        )
      })
    }
  }
  const checks = [...new Set([rows, ordered])].map(checkIn)
  return (feature) => checks.some((check) => check(feature))
}

/** The feature's values are other rows' labels, wherever those lie. This needs labels too precise to match by chance. */
function holdsOtherLabels(data: Data): Check {
  const { rows, mixed, classes, labelOf } = data
  const reveals = revealsIn(data)
  const owners = new Map(classes.map((members) => [labelOf(members[0] as Row), members]))
  const isMostlyUnique = classes.filter(({ length }) => length === 1).length > rows.length / 2
  if (!isMostlyUnique || !isSparse([...owners.keys()])) return () => false
  return (feature) => {
    const present = mixed.slice(0, SAMPLE_SIZE).filter((row) => feature(row) !== '')
    const othersOf = (row: Row): Row[] => owners.get(feature(row))?.filter((owner) => owner !== row) ?? []
    return (
      mostly(present, (row) => othersOf(row).length > 0, MAX_LAG_MISTAKES) &&
      new Set(present.map(feature)).size >= Math.max(2 * MIN_EVIDENCE, present.length / 2) &&
      present.some((row) => othersOf(row).every((owner) => reveals(row, owner)) && othersOf(row).length > 0)
    )
  }
}

/** Whether most numbers that could lie between these do not. Ranks, for one, would match any column of ids. */
function isSparse(values: readonly Value[]): boolean {
  const numbers = values.filter((value) => typeof value === 'number').sort((a, b) => a - b)
  const steps = neighboursIn(numbers)
    .map(([a, b]) => b - a)
    .sort((a, b) => a - b)
  return (steps[steps.length >> 1] ?? 0) > 2.5 * (steps[0] ?? 0)
}

/** Whether a script that sees `row` could use the label of `owner`. In time, that of an earlier set is known anyway. */
function revealsIn({ parts, timeline }: Data): (row: Row, owner: Row) => boolean {
  if (!timeline) return () => true
  const partOf = new Map(parts.flatMap((rows, part) => rows.map((row) => [row, part])))
  return (row, owner) => (partOf.get(owner) ?? 0) >= Math.max(1, partOf.get(row) ?? Infinity)
}

/** Whether each class is one run of rows, in every set. */
function isSortedByClass({ parts, classes, rows, labelOf }: Data): boolean {
  const isSorted = (part: Row[]): boolean => changesIn(neighboursIn(part), labelOf) < new Set(part.map(labelOf)).size
  const isEvident = classes.length <= MAX_LEVELS && rows.length * impurityOf(rows, labelOf) >= 2 * MIN_EVIDENCE
  return isEvident && parts.every(isSorted)
}

function overlapInTime(parts: readonly Row[][], { timeOf }: Timeline): boolean {
  const ends = parts.flatMap((rows) => [...rows.slice(0, 1), ...rows.slice(-1)])
  return neighboursIn(ends).some(([a, b]) => timeOf(a) > timeOf(b))
}

function columnOf(name: string): Column {
  return ({ cells }) => {
    const text = textOf(cells[name])
    const number = numberIn(text)
    if (number !== undefined && Number.isFinite(number)) return number
    return isMissing(text) ? '' : text
  }
}

function remembered<Result>(compute: (row: Row) => Result): (row: Row) => Result {
  const results = new Map<Row, Result>()
  return (row) => {
    const result = results.get(row) ?? compute(row)
    results.set(row, result)
    return result
  }
}

/** Numbers come before text. */
function compare(a: Value, b: Value): number {
  if (typeof a !== typeof b) return typeof a === 'number' ? -1 : 1
  return a < b ? -1 : a > b ? 1 : 0
}

/** Puts `img9` before `img10`. */
function sortKeyOf(value: Value): Value {
  return typeof value === 'number' ? value : value.slice(0, 200).replace(/\d+/g, (digits) => digits.padStart(12, '0'))
}

/** The words and numbers of a text in lower case, each between spaces of its own. */
function wordsOf(text: string): string {
  return ` ${(text.toLowerCase().match(/\p{L}+|\d+/gu) ?? []).join('  ')} `
}

/** A sample of the positions in a list, in a random order. */
function positionsIn(rows: readonly Row[]): number[] {
  return shuffled([...rows.keys()], seededRandom(0)).slice(0, SAMPLE_SIZE)
}

function neighboursIn<Item>(items: readonly Item[]): [Item, Item][] {
  return items.slice(1).map((item, index) => [items[index] as Item, item])
}

function changesIn(pairs: readonly [Row, Row][], labelOf: Column): number {
  return pairs.filter(([a, b]) => labelOf(a) !== labelOf(b)).length
}

/** The chance that two random rows differ in their label. */
function impurityOf(rows: readonly Row[], labelOf: Column): number {
  return groupsOf(rows, labelOf).reduce((rest, { length }) => rest - (length / rows.length) ** 2, 1)
}

/** Whether no more than this share of the items fail. It stops as soon as more have. */
function mostly<Item>(items: readonly Item[], holds: (item: Item) => boolean, share: number): boolean {
  let allowed = share * items.length
  return items.every((item) => holds(item) || --allowed >= 0)
}
