import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { readJournal, resumeFlow, runFlow } from 'stepbook'
import { ROOMY } from '#lib/testkit/test-flow.js'

export { ROOMY }

/** A folder outside the checkout with these files in it, removed when the test ends. Objects are written as JSON. */
export function scratch(t, files = {}) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'stepbook-')))
  t.teardown(() => fs.rmSync(folder, { recursive: true, force: true, maxRetries: 3 }))
  writeFiles(folder, files)
  return folder
}

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    const file = path.join(folder, name)
    fs.mkdirSync(path.dirname(file), { recursive: true })
    fs.writeFileSync(file, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content))
  }
}

/** One run in a scratch workspace, for a test to start, cut short, resume and read. `turns` script its model. */
export function harness(t, { files = {}, envelope = {}, turns } = {}) {
  const workspace = scratch(t, { ...files, ...(turns && { 'script.json': turns }) })
  const dir = path.join(workspace, '.stepbook')
  const folder = path.join(dir, 'runs', 'test')
  const journal = path.join(folder, 'journal.ndjson')
  const model = turns && `scripted:${path.join(workspace, 'script.json')}`
  const records = async (type) => (await readJournal(journal)).filter((record) => !type || record.type === type)
  return {
    workspace,
    dir,
    folder,
    journal,
    records,
    run: (flow, options) =>
      runFlow(flow, { id: 'test', dir, workspace, model, envelope: { ...ROOMY, ...envelope }, ...options }),
    resume: (flow, options) => resumeFlow(flow, { id: 'test', dir, ...options }),
    step: async (id) => (await records('step')).findLast((record) => record.id === id),
    warnings: async () => (await records('warn')).map(({ code }) => code),

    /** Leaves the journal as a crash would have just after the last record that passes the test. */
    async crashAfter(test = ({ type }) => type !== 'end') {
      const { seq } = (await records()).findLast(test)
      const lines = fs.readFileSync(journal, 'utf8').split('\n')
      fs.writeFileSync(journal, `${lines.slice(0, seq).join('\n')}\n`)
    },
  }
}

/** Resolves once the check returns something. The test's own timeout bounds it. */
export async function until(check) {
  for (let pause = 10; ; pause = Math.min(pause * 1.1, 100)) {
    const found = await check()
    if (found) return found
    await new Promise((resolve) => setTimeout(resolve, pause))
  }
}

/** A step body that ends only when it is signalled. */
export function untilAborted(_input, { signal }) {
  return new Promise((_resolve, reject) => {
    signal.throwIfAborted()
    signal.addEventListener('abort', () => reject(signal.reason))
  })
}
