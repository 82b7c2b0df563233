// Follows docs/getting-started.md as a reader would. A block after "Save this as `NAME`:" is a file. A `console` block
// has commands after `$ `, each followed by its exact stdout. An `sh` block is a command whose output is not shown.
import fs from 'node:fs'
import path from 'node:path'
import { listRuns, readJournal } from 'stepbook'
import t from 'tap'
import { BIN, CHECKOUT, cleanEnv, watch } from '../support/cli.js'
import { scratch } from '../support/run.js'

const PAGE = fs.readFileSync(path.join(CHECKOUT, 'docs/getting-started.md'), 'utf8')
const BLOCK = /(?:Save\sthis\sas\s`(?<file>[^`]+)`:\n\n)?^```(?<language>\w*)\n(?<text>.*?)^```/gms
const SHOW_STATUS = 'echo $?'

const cwd = scratch(t)
const dir = path.join(cwd, '.stepbook')
const bin = scratch(t)
fs.writeFileSync(path.join(bin, 'stepbook'), '#!/bin/sh\nexec "$DOCS_NODE" "$DOCS_BIN" "$@"\n', { mode: 0o755 })
const env = cleanEnv({ PATH: `${bin}:${process.env.PATH}`, DOCS_NODE: process.execPath, DOCS_BIN: BIN })

/** The page's sections that have blocks, by heading. Each test takes one out. */
const sections = new Map(
  PAGE.split(/^## /m)
    .filter((text) => text.includes('```'))
    .map((text) => [text.slice(0, text.indexOf('\n')), text]),
)

function commandsIn({ language, text }) {
  if (language === 'sh') return [{ command: text.trim() }]
  if (language !== 'console') throw new Error(`This block is neither a file nor a command:\n${text}`)
  return [...text.matchAll(/^\$ (?<command>.*)\n(?<stdout>(?:(?!\$ ).*\n)*)/gm)].map(({ groups }) => groups)
}

/** Writes a section's files and runs its commands, in order. Returns the result of each command. */
async function follow(t, heading) {
  const section = sections.get(heading)
  if (!sections.delete(heading)) throw new Error(`The page has no section "${heading}".`)
  const results = []
  for (const { groups: block } of section.matchAll(BLOCK)) {
    if (block.file) {
      fs.writeFileSync(path.join(cwd, block.file), block.text)
      continue
    }
    const commands = commandsIn(block)
    for (const [index, { command, stdout }] of commands.entries()) {
      // Each command has its own shell, which starts with the previous status and reports a signal as a number.
      const script = `(exit ${results.at(-1)?.code ?? 0}); ${command}; exit $?`
      const result = await watch('sh', ['-c', script], { cwd, env }).done
      const detail = { stderr: result.stderr }
      if (commands[index + 1]?.command !== SHOW_STATUS) t.equal(result.code, 0, `${command} succeeds`, detail)
      if (stdout !== undefined) t.equal(result.stdout, stdout, `${command} prints what the page shows`, detail)
      results.push(result)
    }
  }
  return results
}

const recordsOf = async (run, type) =>
  (await readJournal(path.join(dir, 'runs', run, 'journal.ndjson'))).filter((record) => record.type === type)
const finishedIn = async (run) => (await recordsOf(run, 'step')).map(({ id }) => id).filter((id) => !id.includes('/'))
const summaryOf = async (run) => (await listRuns({ dir })).find(({ id }) => id === run)

t.test('the flow runs in an empty folder with no key', async (t) => {
  await follow(t, 'Write the flow')
  const show = (await follow(t, 'Run it')).at(-1)
  t.same(await finishedIn('first'), ['draft', 'send', 'draft#2', 'send#2'])
  t.match(show.stdout, /draft#2.*send#2/s)
})

t.test('a killed run is listed as crashed, with three finished steps', async (t) => {
  const ls = (await follow(t, 'Kill it')).at(-1)
  t.match(ls.stdout, /^second .* crashed/m)
  t.same(await finishedIn('second'), ['draft', 'send', 'draft#2'])
})

t.test('a resume runs only the unfinished step', async (t) => {
  await follow(t, 'Resume it')
  t.same(await finishedIn('second'), ['draft', 'send', 'draft#2', 'send#2'])
  t.match(await summaryOf('second'), { status: 'completed', spend: { rounds: 2 } })
})

t.test('a cap aborts the run before the spend, and an override continues it', async (t) => {
  await follow(t, 'Hit a cap')
  const ends = await recordsOf('third', 'end')
  t.match(ends[0], { status: 'aborted', reason: /^round cap/, spend: { rounds: 2 } })
  t.match(ends.at(-1), { status: 'completed', spend: { rounds: 3 } })
  t.equal((await recordsOf('third', 'resume')).at(-1).override, 'one more ticket came in')
})

t.test('no section with a file or a command was left out', async (t) => {
  t.same([...sections.keys()], [])
})
