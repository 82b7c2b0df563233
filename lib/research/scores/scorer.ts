// `score: { evaluate, private }`. The scripts write any files, and the author's scorer reads them in a second sandbox.
import fs from 'node:fs'
import path from 'node:path'
import { step, StepbookError, z, type StepContext } from '../../index.js'
import { isWithin } from '../../paths.js'
import { removeFolder } from '../../temporary.js'
import { checkOut, copyPlainFiles, DATA_FOLDER, existingCheckout } from '../climb/checkouts.js'
import { contractOf, intervalOf, type Harness, type Part, type Sample, type Trained } from '../climb/harness.js'
import type { ClimbOptions, Evaluated } from '../climb/options.js'
import { violated } from '../contract/violation.js'
import { describeData, readLabels, ROW_ID, type HeldOut } from '../data/store.js'
import { tableText } from '../data/table.js'
import { scriptContract } from '../script-contract.js'
import { mean } from '../statistics.js'
import { clustersOf, furnishSets, sourcesOf } from './split.js'

const OUTPUT = 'stepbook-output'
const PRIVATE = 'stepbook-private'
const CANDIDATE = 'stepbook-candidate'

const metrics = z.record(z.string(), z.number()).optional()
const resultSchema = z.union(
  [
    z.strictObject({ score: z.number(), metrics }),
    z.strictObject({ scores: z.array(z.number()).min(1), metrics }),
    z.strictObject({ error: z.string() }),
  ],
  'It must have just one of "score", "scores" (one for each example) and "error", and may have "metrics"',
)

export function scorerHarness(options: ClimbOptions, scorer: Evaluated): Harness<null> {
  const { name = 'score', direction, perfect, data, output = 'See what the scorer reads.' } = scorer
  const inputs = data ? describeData(data) : scorer.public && 'A folder with the inputs.'
  const flags = {
    ...(inputs && { 'data-path': { about: inputs, value: DATA_FOLDER } }),
    'output-path': { about: `An empty folder. A scorer reads what is written there. ${output}`, value: OUTPUT },
  }
  const withheld = [scorer.private ?? [], options.hide ?? []].flat()
  const scorerContract = scriptContract({
    scripts: { scorer: scorer.evaluate },
    flags: {
      'output-path': { about: '', value: OUTPUT },
      'private-path': { about: '', value: PRIVATE },
      ...(scorer.runsCandidate && { 'candidate-path': { about: '', value: CANDIDATE } }),
      split: { about: '' },
    },
    result: { file: 'score.json', schema: resultSchema },
    timeoutSeconds: options.contract.timeoutSeconds,
  })

  return {
    metric: name,
    direction,
    perfect,
    data,
    secrets: [scorer.private ?? [], data ? sourcesOf(data) : []].flat(),
    result: OUTPUT,
    check({ workspace }) {
      // A set-up, which runs later, may download them.
      if (options.setup !== undefined) return
      for (const source of [scorer.private, scorer.public]) if (source) existingSource(source, workspace)
    },
    furnish: (part) => (folder, context) => {
      if (data) furnishSets(data, part)(folder, context)
      else if (scorer.public) copyFor(part.set, scorer.public, path.join(folder, DATA_FOLDER), context, withheld)
      removeFolder(path.join(folder, OUTPUT))
      fs.mkdirSync(path.join(folder, OUTPUT))
    },
    contractFor: ({ set }) => contractOf(options, set, { flags }),

    async score(trained) {
      const { set, commit, start } = trained
      const workspace = await step('scorer-files', (_input, context) => scorerCheckout(scorer, trained, context))
      const outcome = await scorerContract.run('evaluate', { split: set }, { workspace })
      if (!outcome.ok) {
        // What a scorer prints may quote the private files. Only a person is told why the baseline failed.
        const { code, message } = outcome.violation
        const what = code === 'not_finite' ? 'gave a score that is not finite to' : 'could not score'
        return violated(code, commit === start ? message : `The scorer ${what} the files in ${OUTPUT}.`)
      }
      const result = outcome.value
      if ('error' in result) return violated('malformed', `The scorer refused the files in ${OUTPUT}: ${result.error}`)
      if ('score' in result) return { ok: true, value: result }

      const sample = (context: StepContext): Sample => sampleOf(result.scores, scorer, trained, context)
      const interval =
        set === 'test' ? await step('interval', (_input, context) => intervalOf(sample(context))) : undefined
      const { scores, metrics } = result
      return { ok: true, value: { score: mean(scores), examples: scores.length, interval, metrics, sample } }
    },
  }
}

/** The files that the climb began from, so that no experiment can edit the scorer, with what it is to compare. */
function scorerCheckout(scorer: Evaluated, trained: Trained<null>, context: StepContext): Promise<string> {
  const { owner, start, checkout, set, fold } = trained
  const candidate = existingCheckout(checkout, context)

  function furnish(folder: string): void {
    copyPlainFiles(path.join(candidate, OUTPUT), path.join(folder, OUTPUT))
    if (scorer.runsCandidate) copyPlainFiles(candidate, path.join(folder, CANDIDATE))
    if (scorer.private) copyFor(set, scorer.private, path.join(folder, PRIVATE), context)
    if (!scorer.data) return
    const rows = readLabels(context.runFolder, scorer.data, set, fold).map(({ label }, id) => [id, label])
    fs.mkdirSync(path.join(folder, PRIVATE), { recursive: true })
    fs.writeFileSync(path.join(folder, PRIVATE, 'labels.csv'), tableText('csv', [ROW_ID, 'label'], rows))
  }
  return checkOut(owner, start, furnish, context)
}

/**
 * Copies a file, or a folder's entries, into `to`. Entries that are named for the other held-out set are left out. So is
 * all that is in, or links into, one of `withheld`, unless the source itself lies inside that.
 */
function copyFor(set: HeldOut, source: string, to: string, { workspace }: StepContext, withheld: string[] = []): void {
  const from = existingSource(source, workspace)
  const real = fs.realpathSync(from)
  const secrets = withheld
    .map((each) => path.resolve(workspace, each))
    .flatMap((each) => (fs.existsSync(each) ? fs.realpathSync(each) : []))
  const filter = (file: string): boolean => {
    const target = fs.realpathSync(file)
    const isExempt = (secret: string): boolean => isWithin(secret, path.dirname(real)) && isWithin(real, target)
    return secrets.every((secret) => !isWithin(secret, target) || isExempt(secret))
  }
  const other = set === 'test' ? /^validation([._-]|$)/ : /^test([._-]|$)/
  const entries = fs.statSync(from).isDirectory()
    ? fs.readdirSync(from).flatMap((name) => (other.test(name) ? [] : path.join(from, name)))
    : [from]
  removeFolder(to)
  fs.mkdirSync(to)
  const options = { recursive: true, dereference: true, filter, mode: fs.constants.COPYFILE_FICLONE }
  for (const entry of entries) fs.cpSync(entry, path.join(to, path.basename(entry)), options)
}

function existingSource(source: string, workspace: string): string {
  const file = path.resolve(workspace, source)
  if (fs.existsSync(file)) return file
  const advice = 'Put it there, and resume. To have a handoff send it, list it under "artifacts" in the envelope.'
  throw new StepbookError('data_missing', `${file} does not exist. ${advice}`)
}

/** The groups of a split apply only if there is a score for each of its rows. */
function sampleOf(scores: readonly number[], { data }: Evaluated, { set, fold }: Part, context: StepContext): Sample {
  const groups = data && clustersOf(readLabels(context.runFolder, data, set, fold))
  return {
    clusters: groups?.flat().length === scores.length ? groups : scores.map((_score, index) => [index]),
    scoreOf: (examples) => mean(examples.map((index) => scores[index] ?? NaN)),
  }
}
