





import { hillClimb, metrics, splitData } from 'stepbook/research'

export default async function improve() {
  const data = await splitData('split', { file: 'data/churn.csv', label: 'left', stratum: 'left' })
  return hillClimb('churn', {
    goal: 'Predict which customers leave.',
    contract: {
      scripts: { train: ['python3', 'train.py'] },
      flags: { epochs: { about: 'The training budget.', value: 5 } },
      timeoutSeconds: 600,
    },
    score: { data, metric: metrics.auc },
    experiments: 40,
    limits: { max_usd: 20 },
  })
}
