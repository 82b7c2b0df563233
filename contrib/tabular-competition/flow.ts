// Climbs on a competition's training data, and has the winner predict its test rows. See ../README.md.
import { cp, writeFile } from 'node:fs/promises'
import path from 'node:path'
import { exec, step, z, type StepContext } from 'stepbook'
import { hillClimb, metrics, scriptContract, splitData, type Metric } from 'stepbook/research'
import { repo, shell } from 'stepbook/tools'
import { inspect, stage, writeSubmission } from './competition.js'

export const input = z.strictObject({
  folder: z.string().describe('The folder with train.csv, test.csv and sample_submission.csv'),
  metric: z.enum(['accuracy', 'logLoss', 'rmse', 'auc']),
  description: z.string().default('').describe("The competition's own account of its task and columns"),
  python: z.string().default('python3'),
  timeoutSeconds: z.number().positive().default(600),
  experiments: z.int().positive().default(30),
  minGain: z.number().min(0).optional().describe('The least gain that is kept. By default five trainings measure it'),
  usd: z.number().positive().default(25),
})

const AS_STEPBOOK = ['-c', 'user.name=Stepbook', '-c', 'user.email=stepbook@localhost', '-c', 'commit.gpgSign=false']

export default async function compete(given: z.infer<typeof input>) {
  const { folder, description, python, timeoutSeconds, experiments, minGain, usd } = given
  const metric: Metric = metrics[given.metric]
  const competition = await step('inspect', folder, inspect)
  const { id, label, trainOnly } = competition
  const stratum = given.metric === 'rmse' ? undefined : label
  const data = await splitData('split', { file: path.join(folder, 'train.csv'), label, drop: trainOnly, stratum })

  const workspace = await step('copy-starter', copyStarter)
  await git(workspace, 'init')
  await git(workspace, 'add', '--all')
  await git(workspace, 'commit', '--message', 'Predict a constant')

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
    workspace,
    hide: [competition.folder],
  })

  // The winner now learns from every labelled row, and the competition's test rows take the place of a held-out set.
  await git(workspace, 'checkout', climb.best.branch)
  const dataPath = await step('stage', { competition, features: data.features, into: workspace }, stage)
  const final = scriptContract({
    ...contract,
    flags: {
      ...contract.flags,
      'data-path': { about: 'The data.', value: dataPath },
      split: { about: 'The set to predict.', value: 'test' },
      seed: { about: 'The seed of the climb.', value: 1 },
    },
    result: { file: 'predictions.csv', schema: z.array(z.object({ row_id: z.int(), prediction: metric.prediction })) },
  })
  const outcome = await final.run('predict', {}, { workspace })
  if (!outcome.ok) throw new Error(`The winner could not predict the rows of test.csv. ${outcome.violation.message}`)

  const file = path.join(workspace, 'submission.csv')
  const rows = await step('submit', { competition, file }, (what, context) =>
    writeSubmission(what, outcome.value, context),
  )
  return { ...climb, submission: { file, columns: [id, label], rows } }
}

async function git(cwd: string, command: string, ...args: string[]) {
  const argv = ['git', ...AS_STEPBOOK, '-c', 'core.hooksPath=/dev/null', command, ...args]
  const { exitCode, stderr } = await exec(`git-${command}`, argv, { cwd, sandbox: false })
  if (exitCode !== 0) throw new Error(`git ${command} failed in ${cwd}: ${stderr}`)
}

/** Each run gets a repository of its own, in a folder that git ignores. */
async function copyStarter(_input: null, { workspace, runId }: StepContext) {
  const copy = path.join('.scratch', runId)
  await cp(path.join(import.meta.dirname, 'starter'), path.join(workspace, copy), { recursive: true })
  await writeFile(path.join(workspace, '.scratch', '.gitignore'), '*\n')
  await writeFile(path.join(workspace, copy, '.gitignore'), '__pycache__/\n')
  return copy
}
