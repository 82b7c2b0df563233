// Climbs on a competition's training data, and has the winner predict its test rows. See ../README.md.
import { cp, mkdir, rm, writeFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import path from 'node:path'
import { exec, step, z, type StepContext } from 'stepbook'
import { hillClimb, metrics, scriptContract, splitData, type Metric } from 'stepbook/research'
import { repo, shell } from 'stepbook/tools'
import { inspect, stage, submissionOf } from './competition.js'

export const input = z.strictObject({
  folder: z.string().describe('The folder with train.csv, test.csv and sample_submission.csv'),
  metric: z.enum(['accuracy', 'logLoss', 'rmse', 'auc']),
  description: z.string().default('').describe("The competition's own account of its task and columns"),
  python: z.string().default('python3'),
  setup: z.string().optional().describe('A shell command that installs the Python packages, on each machine'),
  timeoutSeconds: z.number().positive().default(600),
  experiments: z.int().positive().default(30),
  minGain: z
    .number()
    .min(0)
    .optional()
    .describe('A fixed least gain to keep. By default a gain must beat the noise of the seeds'),
  usd: z.number().positive().default(25),
})

const STARTER = path.join(import.meta.dirname, 'starter')
const WINNER = '-winner'
const AS_STEPBOOK = ['-c', 'user.name=Stepbook', '-c', 'user.email=stepbook@localhost', '-c', 'commit.gpgSign=false']

export default async function compete(given: z.infer<typeof input>) {
  const { folder, description, python, setup, timeoutSeconds, experiments, minGain, usd } = given
  const metric: Metric = metrics[given.metric]
  const competition = await step('inspect', folder, inspect)
  const { id, label, trainOnly, copy = folder, isInRepository } = competition
  const stratum = given.metric === 'rmse' ? undefined : label
  const data = await splitData('split', { file: path.join(copy, 'train.csv'), label, drop: trainOnly, stratum })

  // A handoff sends the commits of the workspace's repository, but not those of one that is nested in it.
  const nested = isInRepository ? undefined : await makeRepository()

  const contract = {
    scripts: { solve: [python, 'solve.py'] },
    flags: {
      label: { about: 'The column to predict.', value: label },
      metric: { about: 'How predictions are scored.', value: given.metric },
    },
    timeoutSeconds,
  }
  const climb = await hillClimb('solve', {
    goal: `Win a tabular competition, with the Python packages that are installed.\n\n${description}`.trim(),
    contract,
    score: { data, metric },
    experiments,
    patience: 8,
    minGain,
    implementer: { tools: [repo.list, repo.read, repo.search, repo.edit, repo.write, shell.exec], maxRounds: 40 },
    limits: { max_usd: usd },
    setup,
    ...(nested ? { workspace: nested } : { starter: STARTER }),
    hide: [path.join(competition.folder, 'train.csv')],
  })

  // The winner now learns from every labelled row, and the competition's test rows take the place of a held-out set.
  if (nested) await git(nested, 'checkout', climb.best.branch)
  const workspace = nested ?? (await step('copy-winner', climb.best.commit, copyWinner, { group: true }))
  const dataPath = await step('stage', { competition, features: data.features, into: workspace }, stage)
  const final = scriptContract({
    ...contract,
    scripts: { solve: [nested ? python : path.basename(python), 'solve.py'] },
    flags: {
      ...contract.flags,
      'data-path': { about: 'The data.', value: dataPath },
      split: { about: 'The set to predict.', value: 'test' },
      seed: { about: 'The seed of the climb.', value: 1 },
    },
    result: { file: 'predictions.csv', schema: z.array(z.object({ row_id: z.int(), prediction: metric.prediction })) },
  })
  const predict = (env?: Record<string, string>) => final.run('predict', {}, { workspace, env })
  const outcome = await (nested
    ? predict()
    : step('final', (_input, context) => predict(withPython(python, context)), { group: true }))
  if (!outcome.ok) throw new Error(`The winner could not predict the rows of test.csv. ${outcome.violation.message}`)

  const file = path.join('.scratch', path.basename(workspace, WINNER), 'submission.csv')
  const fetched = path.join(copy, 'submission.csv')
  const rows = await step('submit', { competition, file }, async (_input, context) => {
    const { csv, rows } = await submissionOf(competition, outcome.value)
    await writeScratch(file, csv, context)
    if (competition.copy) await writeFile(fetched, csv)
    if (!nested) await rm(path.join(context.workspace, workspace), { recursive: true, force: true })
    return rows
  })
  return { ...climb, submission: { file, copy: competition.copy && fetched, columns: [id, label], rows } }
}

/** Puts the Python that the climb has used first on the PATH. */
function withPython(python: string, { workspace }: StepContext) {
  const own = python.includes('/') ? [path.dirname(python).replace(/^~/, homedir)] : []
  const folders = [...own, '.venv/bin'].map((folder) => path.resolve(workspace, folder))
  return { PATH: [...folders, process.env.PATH].join(path.delimiter) }
}

async function writeScratch(file: string, text: string, { workspace }: StepContext) {
  await mkdir(path.join(workspace, path.dirname(file)), { recursive: true })
  await writeFile(path.join(workspace, '.scratch', '.gitignore'), '*\n')
  // The winner's code may have left a link there.
  await rm(path.join(workspace, file), { force: true })
  await writeFile(path.join(workspace, file), text)
}

/** The commit alone, since files from an earlier training would be stale. A handoff sends a run's checkouts. */
async function copyWinner(commit: string, { workspace, runId }: StepContext) {
  const copy = path.join('.stepbook/checkouts', runId + WINNER)
  await mkdir(path.join(workspace, copy), { recursive: true })
  await git('.', 'archive', '--output', path.join(copy, 'winner.tar'), commit)
  const { exitCode, stderr } = await exec('unpack', ['tar', '-xf', 'winner.tar'], { cwd: copy, sandbox: false })
  if (exitCode !== 0) throw new Error(`The winner could not be unpacked in ${copy}: ${stderr}`)
  return copy
}

async function makeRepository() {
  const cwd = await step('copy-starter', copyStarter)
  await git(cwd, 'init')
  await git(cwd, 'add', '--all')
  await git(cwd, 'commit', '--message', 'Predict a constant')
  return cwd
}

async function git(cwd: string, command: string, ...args: string[]) {
  const argv = ['git', ...AS_STEPBOOK, '-c', 'core.hooksPath=/dev/null', command, ...args]
  const { exitCode, stderr } = await exec(`git-${command}`, argv, { cwd, sandbox: false })
  if (exitCode !== 0) throw new Error(`git ${command} failed in ${cwd}: ${stderr}`)
}

/** Each run gets a repository of its own, in a folder that git ignores. */
async function copyStarter(_input: null, context: StepContext) {
  const copy = path.join('.scratch', context.runId)
  await cp(STARTER, path.join(context.workspace, copy), { recursive: true })
  await writeScratch(path.join(copy, '.gitignore'), '__pycache__/\n', context)
  return copy
}
