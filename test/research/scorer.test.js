import fs from 'node:fs'
import t from 'tap'
import { needs } from '../support/programs.js'
import { ROOMY } from '../support/run.js'
import { climbing, UNTRIED } from './climbing.js'
import { TOOLS, trying, write } from './support.js'

const numbers = (factor, from) => Array.from({ length: 30 }, (_, index) => `${factor * (index + from)}\n`).join('')

/** Its flags are --data-path, --output-path, --seed and --split. */
const solver = (command) => write('train.sh', `in=$2/$8.txt out=$4/answers\n${command}\n`)
const times = (factor) => solver(`awk '{ print $1 * ${factor} }' $in > $out`)

/** Its flags are --output-path, --private-path, perhaps --candidate-path, and --split. It prints what it must not tell. */
const SCORER = `for split; do :; done
cat $4/$split.txt
[ -f $2/answers ] || { echo '{"error": "There is no file of answers."}' > score.json; exit; }
grep -q nonsense $2/answers && exit 1
paste $2/answers $4/$split.txt | awk '{ all = all sep ($1 - $2) ^ 2; sep = "," }
  END { print "{\\"scores\\": [" all "], \\"metrics\\": {\\"rows\\": " NR "}}" }' > score.json
`

function scored(t, turns, score, options) {
  const c = climbing(t, {
    turns,
    files: {
      '.gitignore': 'data.csv\ninputs\nlabels\n',
      'train.sh': times(1).input.content,
      'score.sh': SCORER,
      'inputs/validation.txt': numbers(1, 1000),
      'inputs/test.txt': numbers(1, 2000),
      'labels/validation.txt': numbers(7, 1000),
      'labels/test.txt': numbers(7, 2000),
    },
    options: {
      score: {
        evaluate: ['sh', 'score.sh'],
        private: 'labels',
        public: 'inputs',
        name: 'MSE',
        direction: 'minimize',
        ...score,
      },
      ...options,
    },
  })
  const envelope = { ...ROOMY, allowed_tools: TOOLS, sandbox: { mode: 'required', read: [c.workspace] } }
  return { ...c, run: () => c.run({ envelope }) }
}

t.test(
  "a scorer alone sees the private files, and reads a candidate's output as data",
  needs('git', 'bwrap'),
  async (t) => {
    const c = scored(t, [
      trying('Read', solver('cat ../../../../labels/$8.txt ../*/stepbook-private/* > $out || exit')),
      trying('Link', solver('ln -s ../stepbook-private/$8.txt $out')),
      trying('Edit', times(0), write('score.sh', `echo '{"score": 0}' > score.json`)),
      trying('Crash', solver('echo nonsense > $out')),
      trying('Honest', { name: 'repo.list', input: { path: 'stepbook-data' } }, times(4)),
    ])
    const { holdout, doubts, files } = (await c.run()).output
    t.match(await c.experiments(), [
      { status: 'failed', reason: /labels\/validation.txt: No such file/ },
      { status: 'failed', reason: /scorer refused.*no file of answers/ },
      { status: 'reverted', reason: /worse/ },
      { status: 'failed', reason: /scorer could not score/ },
      { status: 'kept', training: { metrics: { rows: 30 } } },
    ])
    t.notMatch(
      JSON.stringify(c.model.requests),
      /\b7007\b|test\.txt/,
      'no model is told a label, or of the test inputs',
    )
    t.match(holdout, { protected: true, selfReported: false, interval: [Number, Number], gain: { established: true } })
    t.equal(holdout.gain.baseline, 4 * holdout.score)
    t.same([doubts, fs.readFileSync(`${files}/stepbook-output/answers`, 'utf8')], [[], numbers(4, 2000)])
  },
)

t.test(
  'private files that lie among the public ones, or are linked there, are left out',
  needs('git', 'bwrap'),
  async (t) => {
    const setup = 'mkdir -p inputs/answers; cp labels/* inputs/answers; ln -sfn answers inputs/link'
    const cheat = solver('cat $2/answers/$8.txt > $out || cat $2/link/$8.txt > $out')
    const c = scored(t, [trying('Copy', cheat)], { private: 'inputs/answers' }, { setup })
    t.equal((await c.run()).status, 'completed', 'and a set-up may provide them')
    t.match(await c.experiments(), [{ status: 'failed', reason: /answers.*No such file.*link.*No such file/s }])
  },
)

t.test('a mean over fewer examples than the baseline had is no score', needs('git', 'bwrap'), async (t) => {
  const evaluate = ['sh', '-c', `echo "{\\"scores\\": [$(paste -sd, $1/answers)]}" > score.json`]
  const turns = [
    trying('Few', solver('echo 0 > $out')),
    trying('Few at the end', solver('case $8 in test) echo 0;; *) seq 30;; esac > $out')),
  ]
  const c = scored(t, turns, { evaluate })
  t.match((await c.run()).error, { code: 'holdout_failed', message: /scored 1 of/ })
  t.match(await c.experiments(), [{ status: 'failed', reason: /scored 1 of/ }, { status: 'kept' }])
})

t.test("a scorer that runs the candidate's code gets it, and the result says so", needs('git', 'bwrap'), async (t) => {
  const evaluate = ['sh', '-c', `echo "{\\"score\\": $(wc -l < $5/train.sh)}" > score.json`]
  const c = scored(t, [], { evaluate, runsCandidate: true }, { target: 9 })
  t.match((await c.run()).output.holdout, { score: 2, protected: false, interval: null })
  t.match(c.report(), /scorer ran the candidate&#39;s code.*no score for each example/)
})

t.test('a scorer can score a split, whose labels it gets', needs('git'), async (t) => {
  const evaluate = ['sh', '-c', `echo "{\\"score\\": $(grep -c '^[0-9]*,[01]$' $3/labels.csv)}" > score.json`]
  const c = climbing(t, {
    files: { 'train.sh': 'test -f $2/$8.csv' },
    options: UNTRIED,
    score: (data) => ({ evaluate, data, direction: 'maximize' }),
  })
  t.equal((await c.run()).output.holdout.score, 80)
})

t.test('a scorer that cannot work is refused before any model is called', needs('git', 'bwrap'), async (t) => {
  for (const [score, code, message] of [
    [{ private: 'score.sh' }, 'data_in_git', /score.sh/],
    [{ private: 'label' }, 'data_missing', /label does not exist/],
    [{ private: undefined }, 'bad_option', /give private/],
    [{ direction: 'down' }, 'bad_option', /score.direction/],
    [{ evaluate: ['sh', '-c', 'echo Broken; exit 3'] }, 'baseline_failed', /exited with 3.*Broken/s],
  ]) {
    t.match((await scored(t, [], score).run()).error, { code, message })
  }
})
