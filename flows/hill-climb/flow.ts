// Agents try to improve a digit classifier. Every candidate is really trained, and the harness decides what is kept.
import { cp, writeFile } from 'node:fs/promises'
import path from 'node:path'
import { exec, step, z, type StepContext } from 'stepbook'
import { hillClimb, metrics, splitData } from 'stepbook/research'
import { MNIST_PACKAGE, writeDigits } from './digits.js'

const AS_STEPBOOK = ['-c', 'user.name=Stepbook', '-c', 'user.email=stepbook@localhost', '-c', 'commit.gpgSign=false']

export const input = z.object({
  share: z.number().min(0.01).max(1).default(1).describe('How much of the 10,000 digits to use'),
})

export default async function improveClassifier({ share }: z.infer<typeof input>) {
  const project = await makeRepository()
  const file = await step('digits', share, (share, { runFolder }) =>
    writeDigits(path.join(runFolder, 'digits.jsonl'), share),
  )
  const data = await splitData('split', { file, label: 'digit', stratum: 'digit', validation: 0.2, test: 0.2 })

  return hillClimb('classifier', {
    goal: 'Improve a classifier of handwritten digits, 14 by 14 pixels. It is plain JavaScript, with no packages.',
    contract: {
      scripts: { train: [process.execPath, 'train.js'] },
      flags: { epochs: { about: 'The passes to make over the training set.', value: 3 } },
      timeoutSeconds: 30,
    },
    score: { data, metric: metrics.accuracy },
    experiments: 6,
    patience: 4,
    minGain: { seeds: 5 },
    repairs: 0,
    protect: ['train.js'],
    limits: { max_rounds: 60 },
    workspace: project,
    hide: [MNIST_PACKAGE],
  })
}

async function makeRepository() {
  const cwd = await step('copy-project', copyProject)
  for (const [name, ...args] of [['init'], ['add', '--all'], ['commit', '-n', '-m', 'Add a classifier']] as const) {
    const { exitCode, stderr } = await exec(`git-${name}`, ['git', ...AS_STEPBOOK, name, ...args], { cwd })
    if (exitCode !== 0) throw new Error(`git ${name} failed in ${cwd}: ${stderr}`)
  }
  return cwd
}

/** Each run gets a copy of its own, in a folder that git ignores. */
async function copyProject(_input: null, { workspace, runId }: StepContext) {
  const copy = path.join('.scratch', runId)
  await cp(path.join(import.meta.dirname, 'project'), path.join(workspace, copy), { recursive: true })
  await writeFile(path.join(workspace, '.scratch', '.gitignore'), '*\n')
  return copy
}
