import { spawnSync } from 'node:child_process'
import { cp, mkdtemp, writeFile } from 'node:fs/promises'
import path from 'node:path'
import type { StepContext } from 'stepbook'
import { readTable } from 'stepbook/research'

type Cells = Record<string, unknown>

const TABLES = ['train.csv', 'test.csv', 'sample_submission.csv'] as const

export interface Competition {
  folder: string
  /** A copy of its tables in the run's folder, which goes along with a handoff. */
  copy?: string
  /** Whether the workspace is the top of a git repository, which can then hold the solutions. */
  isInRepository?: boolean
  /** The two columns of a submission. */
  id: string
  label: string
  /** The columns of train.csv that a solution cannot use: the id, and any that test.csv lacks. */
  trainOnly: string[]
}

/** Learns the task from its files, and refuses one that could not end in a submission. */
export async function inspect(given: string, { workspace, runFolder }: StepContext): Promise<Competition> {
  const folder = path.resolve(workspace, given)
  const [train, test, sample] = await tablesIn({ folder })
  const [id, label, ...others] = sample.columns
  if (id === undefined || label === undefined || others.length > 0) {
    throw new Error(
      `sample_submission.csv must have two columns, an id and a label, but has ${sample.columns.join(', ')}.`,
    )
  }
  const idsOf = ({ rows }: typeof test) => rows.map(({ cells }) => cells[id])
  const tested = new Set(idsOf(test))
  const stray = idsOf(sample).find((each) => !tested.has(each))
  if (stray !== undefined) throw new Error(`sample_submission.csv asks for the ${id} ${stray}, which test.csv lacks.`)
  if (tested.size < test.rows.length) throw new Error(`test.csv has the same ${id} on more than one row.`)

  const trainOnly = train.columns.filter(
    (column) => column === id || (column !== label && !test.columns.includes(column)),
  )
  const copy = path.join(runFolder, 'competition')
  for (const name of TABLES) await cp(path.join(folder, name), path.join(copy, name), { dereference: true })
  const git = spawnSync('git', ['rev-parse', '--show-prefix', 'HEAD'], { cwd: workspace, encoding: 'utf8' })
  return { folder, copy, isInRepository: git.status === 0 && git.stdout.startsWith('\n'), id, label, trainOnly }
}

/** Writes all the data in the layout that the climb's scripts expect, and returns the folder's name. */
export async function stage(
  { competition, features, into }: { competition: Competition; features: string[]; into: string },
  { workspace }: StepContext,
): Promise<string> {
  const [train, test] = await tablesIn(competition)
  // A model wrote the winner's files, so any predictable name may be a symlink.
  const folder = await mkdtemp(path.join(workspace, into, 'data-'))
  const numbered = ({ rows }: typeof test) => rows.map(({ cells }, row_id) => ({ ...cells, row_id }))
  await writeFile(path.join(folder, 'train.csv'), csvOf(['row_id', ...features, competition.label], numbered(train)))
  await writeFile(path.join(folder, 'test.csv'), csvOf(['row_id', ...features], numbered(test)))
  return path.basename(folder)
}

/** One row for each row of the sample, in its order. Throws if any lacks a prediction. */
export async function submissionOf(
  competition: Competition,
  predictions: { row_id: number; prediction: unknown }[],
): Promise<{ csv: string; rows: number }> {
  const { id, label } = competition
  const [, test, sample] = await tablesIn(competition)
  if (predictions.length !== test.rows.length) {
    throw new Error(`The winner made ${predictions.length} predictions for the ${test.rows.length} rows of test.csv.`)
  }
  const byId = new Map(predictions.map(({ row_id, prediction }) => [test.rows[row_id]?.cells[id], prediction]))
  const rows = sample.rows.map(({ cells }) => ({ [id]: cells[id], [label]: byId.get(cells[id]) }))
  const blank = rows.find((row) => row[label] === undefined)
  if (blank) throw new Error(`The winner made no prediction for the ${id} ${blank[id]}.`)

  return { csv: csvOf([id, label], rows), rows: rows.length }
}

function tablesIn({ folder, copy = folder }: Pick<Competition, 'folder' | 'copy'>) {
  const read = (name: (typeof TABLES)[number]) => readTable(path.join(copy, name))
  return Promise.all([read('train.csv'), read('test.csv'), read('sample_submission.csv')])
}

function csvOf(columns: string[], rows: Cells[]): string {
  const quoted = (text: string) => (/[",\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text)
  const lines = [columns, ...rows.map((row) => columns.map((column) => String(row[column])))]
  return lines.map((fields) => `${fields.map(quoted).join(',')}\n`).join('')
}
