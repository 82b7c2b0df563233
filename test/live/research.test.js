// A short climb on real scikit-learn, with a real model in every role.
import t from 'tap'
import { exportTable, makeVenv, python, sklearnProject, STUMP } from '../research/sklearn.js'
import { commitAll, experimentsIn, TOOLS } from '../research/support.js'
import { startOllama, TOOL_CALLING } from '../support/live/servers.js'
import { needs } from '../support/programs.js'
import { project } from '../support/project.js'
import { ROOMY } from '../support/run.js'

const EXPERIMENTS = 2
/** One for each call that the model can make. */
const RESUMES = EXPERIMENTS * 5

const flow = (setup) => `import { hillClimb, metrics, splitData } from 'stepbook/research'
import { repo } from 'stepbook/tools'
export default async function () {
  const data = await splitData('split', { file: 'data/table.csv', label: 'label', stratum: 'label' })
  return hillClimb('tumours', {
    goal: 'project/model.py has DecisionTreeClassifier(max_depth=1, max_features=1, random_state=seed). Improve it.',
    contract: { scripts: { train: ['python3', 'train.py'] }, timeoutSeconds: 300 },
    score: { data, metric: metrics.auc },
    setup: ${JSON.stringify(setup)},
    experiments: ${EXPERIMENTS},
    minGain: { seeds: 3 },
    repairs: 0,
    proposer: { tools: [], maxRounds: 2, maxOutputTokens: 200 },
    implementer: { tools: [repo.read, repo.edit], maxRounds: 3, maxOutputTokens: 200 },
  })
}`

t.test(
  'whatever a real model does, its climb ends in a held-out score',
  needs('ollama', 'curl', 'git', 'bwrap', 'mini'),
  async (t) => {
    const { origin } = await startOllama(t, TOOL_CALLING, { OLLAMA_CONTEXT_LENGTH: '8192' })
    const envelope = { ...ROOMY, flow: 'flow.ts', allowed_tools: TOOLS }
    const p = project(t, { ...sklearnProject(STUMP), 'flow.ts': flow(makeVenv()), 'envelope.json': envelope })
    commitAll(p.cwd)
    python(exportTable('breast_cancer', 'data/table.csv'), p.cwd)

    let ended = await p.run(['--model', `ollama:${TOOL_CALLING.id}`, '--base-url', origin])
    // So small a model may make up a tool, or write what its server chokes on. A person would then resume the run.
    for (let resumes = 0; ended.code !== 0 && resumes < RESUMES; resumes++) {
      const { reason } = (await p.records()).at(-1)
      t.comment(reason)
      const refusal = reason.startsWith('unnamed tool') ? ['--override', 'There is no such tool.'] : []
      ended = await p.cli(['resume', ...refusal])
    }
    if (!t.equal(ended.code, 0, 'it completes', { stderr: ended.stderr })) return
    const steps = await p.records('step')
    t.equal(experimentsIn(steps).length, EXPERIMENTS)
    t.match(ended.json.holdout, { protected: true, gain: { baseline: Number } })
    for (const { summary } of steps) if (summary) t.comment(summary)
  },
)
