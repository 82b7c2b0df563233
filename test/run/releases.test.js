import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { readJournal } from 'stepbook'
import t from 'tap'
import { CHECKOUT, cli } from '../support/cli.js'
import { scratch } from '../support/run.js'

const FIXTURES = path.join(CHECKOUT, 'fixtures/releases')

/** For each project: the step that was in flight, what its resume needs, and the warnings that the resume adds. */
const PROJECTS = {
  conversation: { inFlight: 'fix/repo.append' },
  // The envelope turns the sandbox off so that this runs anywhere, and each process warns of that.
  climb: { inFlight: 'fit/climb/experiment#2/implement/model#2', warnings: ['sandbox_off'] },
  loops: { inFlight: 'program' },
  question: { inFlight: 'count', args: ['--answer', 'count=3'] },
}

/** Puts a stored run, with its project and its workspace as it was left, in a new folder. */
function restore(t, stored, project) {
  const cwd = scratch(t)
  const filter = (file) => path.basename(file) !== 'workspace'
  fs.cpSync(path.join(FIXTURES, 'projects', project), cwd, { recursive: true, filter })
  fs.cpSync(stored, cwd, { recursive: true })
  const workspace = path.join(cwd, 'workspace')
  fs.mkdirSync(workspace, { recursive: true })

  const repository = path.join(stored, 'repository.txt')
  if (fs.existsSync(repository)) {
    const git = (args, input) => execFileSync('git', args, { cwd: workspace, input })
    git(['init', '--quiet', '--initial-branch=main', '--object-format=sha1'])
    git(['fast-import', '--quiet'], fs.readFileSync(repository))
    git(['read-tree', 'main'])
  }
  return cwd
}

for (const release of fs.readdirSync(path.join(FIXTURES, 'runs'))) {
  for (const project of fs.readdirSync(path.join(FIXTURES, 'runs', release))) {
    t.test(`a ${project} that release ${release} left unfinished resumes with nothing repeated`, async (t) => {
      const { inFlight, args = [], warnings = [] } = PROJECTS[project]
      const stored = path.join(FIXTURES, 'runs', release, project)
      const cwd = restore(t, stored, project)
      const journal = path.join(cwd, '.stepbook/runs/old/journal.ndjson')
      const oldText = fs.readFileSync(journal, 'utf8')
      const old = await readJournal(journal)

      const { code, stdout, stderr } = await cli(['resume', 'old', ...args], { cwd })
      if (!t.equal(code, 0, 'it finishes', { stderr })) return
      const uninterrupted = fs.readFileSync(path.join(stored, 'output.json'), 'utf8')
      t.strictSame(JSON.parse(stdout), JSON.parse(uninterrupted), 'its output is that of an uninterrupted run')
      t.equal(fs.readFileSync(journal, 'utf8').slice(0, oldText.length), oldText, 'the old records are unchanged')

      const added = (await readJournal(journal)).slice(old.length)
      const valuesOf = (records, type, field) =>
        records.flatMap((record) => (record.type === type ? record[field] : []))
      const finished = new Set(valuesOf(old, 'step', 'id'))
      const repeated = added.filter(({ id }) => finished.has(id))
      t.strictSame(repeated, [], 'no finished step runs again')
      t.equal(valuesOf(added, 'step', 'id')[0], inFlight, 'it continues from the step that was in flight')
      t.strictSame(valuesOf(added, 'warn', 'code'), warnings, 'it has no other warnings')
    })
  }
}
