// Improves the Python project in the workspace, on a branch of its own. See ../README.md.
import { z } from 'stepbook'
import { hillClimb, metrics, splitData, type ClimbOptions } from 'stepbook/research'
import { repo, shell } from 'stepbook/tools'

export const input = z.strictObject({
  goal: z.string().describe('What the project does, and what is worth trying'),
  python: z.string().default('python3').describe("By default, that of the project's .venv if it has one"),
  setup: z.string().optional().describe('A shell command that makes the project ready, on each machine'),
  script: z.string().default('train.py'),
  score: z.union([
    z.strictObject({
      file: z.string(),
      label: z.string(),
      metric: z.enum(['accuracy', 'logLoss', 'rmse', 'auc']),
      drop: z.array(z.string()).optional(),
      key: z.string().optional(),
      group: z.string().optional(),
      stratum: z.string().optional(),
      time: z.string().optional(),
      gap: z.union([z.number(), z.string()]).optional(),
      folds: z.int().optional(),
    }),
    z.strictObject({
      evaluate: z.array(z.string()),
      private: z.string(),
      public: z.string().optional(),
      direction: z.enum(['maximize', 'minimize']),
    }),
    z.strictObject({ selfReported: z.string(), direction: z.enum(['maximize', 'minimize']) }),
  ]),
  epochs: z.int().positive().default(5),
  timeoutSeconds: z.number().positive().default(900),
  experiments: z.int().positive().default(40),
  patience: z.int().positive().default(10),
  parallel: z.int().positive().default(1),
  protect: z.array(z.string()).default(['tests', 'requirements*.txt', 'pyproject.toml']),
  check: z.array(z.string()).optional(),
  minGain: z
    .number()
    .min(0)
    .optional()
    .describe('A fixed least gain to keep. By default a gain must beat the noise of the seeds'),
  usd: z.number().positive().default(25),
})

type Input = z.infer<typeof input>

export default async function improveRepository(given: Input) {
  const { goal, python, script, epochs, timeoutSeconds, experiments, patience, minGain, protect, check, usd } = given
  return hillClimb('improve', {
    goal,
    contract: {
      scripts: { train: [python, script] },
      flags: { epochs: { about: 'The training budget. Do not train for longer.', value: epochs } },
      timeoutSeconds,
    },
    score: await scoreFor(given.score),
    experiments,
    patience,
    minGain,
    protect,
    check,
    setup: given.setup,
    parallel: given.parallel,
    proposer: { system: 'You are a careful ML researcher. Prefer the simplest change that could gain the most.' },
    critic: {},
    implementer: {
      system: `You make small, clean changes to a Python project. Try them briefly with ${python}, and leave no files behind.`,
      tools: [repo.list, repo.read, repo.search, repo.edit, repo.write, repo.delete, shell.exec],
      maxRounds: 40,
    },
    limits: { max_usd: usd },
  })
}

async function scoreFor(score: Input['score']): Promise<ClimbOptions['score']> {
  if (!('metric' in score)) return score
  const { metric, ...split } = score
  return { data: await splitData('split', split), metric: metrics[metric] }
}
