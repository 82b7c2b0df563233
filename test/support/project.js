import fs from 'node:fs'
import path from 'node:path'
import { readJournal } from 'stepbook'
import { cli, launch } from './cli.js'
import { ROOMY, scratch, until } from './run.js'

/** A user's folder, outside the checkout and with nothing installed, and the real command to run in it. */
export function project(t, files = {}) {
  const cwd = scratch(t, { 'envelope.json': ROOMY, ...files })
  const journal = path.join(cwd, '.stepbook/latest/journal.ndjson')
  const records = async (type) =>
    fs.existsSync(journal) ? (await readJournal(journal)).filter((record) => !type || record.type === type) : []
  const start = (args, options) => {
    const started = launch(args, { cwd, ...options })
    t.teardown(() => started.child.kill('SIGKILL'))
    return started
  }
  return {
    cwd,
    journal,
    records,
    start,
    cli: (args, options) => cli(args, { cwd, ...options }),
    run: (args = [], options) => cli(['--envelope', 'envelope.json', ...args], { cwd, ...options }),
    read: (file) => fs.readFileSync(path.join(cwd, file), 'utf8'),
    has: (file) => fs.existsSync(path.join(cwd, file)),

    /** Starts the command, and returns it once the journal has a new record that passes the test. */
    async startUntil(args, test, options) {
      const { length } = await records()
      const started = start(args, options)
      await until(async () => started.child.exitCode !== null || (await records()).slice(length).some(test))
      return started
    },
  }
}

/** The source of a flow with this body. */
export function flowOf(body, preamble = '') {
  const imports = `import * as stepbook from 'stepbook'; import fs from 'node:fs'; import { setTimeout as wait } from 'node:timers/promises'`
  return `${imports}; const { agent, ask, onStop, step, z } = stepbook; ${preamble}\nexport default async (input) => { ${body} }\n`
}
