import { execFileSync } from 'node:child_process'

export const TOOLS = ['list', 'read', 'search', 'edit', 'write', 'delete'].map((name) => `repo.${name}`)

/** Calls `predict.js` on each held-out row. */
export const TRAIN = `
import fs from 'node:fs'
import predict from './predict.js'
const flag = (name) => process.argv[process.argv.indexOf('--' + name) + 1]
const rows = fs.readFileSync(flag('data-path') + '/' + flag('split') + '.jsonl', 'utf8').trim().split('\\n').map(JSON.parse)
const lines = rows.map((row) => row.row_id + ',' + predict(row, Number(flag('seed'))))
fs.writeFileSync('predictions.csv', ['row_id,prediction', ...lines].join('\\n'))
`

export const jsonLines = (length, row) => Array.from({ length }, (_, x) => JSON.stringify(row(x))).join('\n')

export const csv = (header, length, row) => [header, ...Array.from({ length }, (_, x) => row(x))].join('\n')

const predictor = (expression) => `import fs from 'node:fs'\nexport default ({ x, row_id }, seed) => ${expression}\n`

/** The label is 1 from 100 up, so a cut is the better the nearer it is to that. */
export const cutAt = (cut) => predictor(`Number(x >= ${cut})`)

export const write = (path, content) => ({ name: 'repo.write', input: { path, content } })

/** The turns of an implementer that makes these calls, or writes this as `predict.js`. */
export const implementing = (...changes) => [
  { agent: 'implement', calls: changes.map((each) => (typeof each === 'string' ? write('predict.js', each) : each)) },
  { agent: 'implement', text: 'Done.' },
]

export const proposing = (title, plan = 'It may help.') => ({ agent: 'propose', json: { title, plan } })

export const trying = (title, ...changes) => [proposing(title), ...implementing(...changes)]

export function gitIn(cwd) {
  const settings = ['user.name=User', 'user.email=user@localhost', 'commit.gpgSign=false', 'maintenance.auto=false']
  const options = settings.flatMap((setting) => ['-c', setting])
  return (...args) => execFileSync('git', [...options, ...args], { cwd, encoding: 'utf8', stdio: 'pipe' }).trim()
}

export function commitAll(cwd) {
  const git = gitIn(cwd)
  git('init', '--template=')
  git('add', '--all')
  git('commit', '--message', 'Begin')
  return git
}

export function experimentsIn(steps) {
  return steps.filter(({ name, output }) => name === 'experiment' && output).map(({ output }) => output)
}
