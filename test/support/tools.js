import fs from 'node:fs'
import path from 'node:path'
import { agent } from 'stepbook'
import { harness, scratch } from './run.js'

/**
 * A harness whose model makes these calls, each `[tool, input]`, one in a turn. `play` runs it and returns each call's
 * output, or `CODE: message` for its error.
 */
export function toolRun(t, calls, { files, envelope, agentOptions } = {}) {
  const tools = [...new Set(calls.map(([tool]) => tool))]
  const turns = [...calls.map(([{ name }, input]) => ({ calls: [{ name, input }] })), { text: 'Done.' }]
  const model = `scripted:${path.join(scratch(t, { 'script.json': turns }), 'script.json')}`
  const run = harness(t, { files, envelope: { allowed_tools: tools.map(({ name }) => name), ...envelope } })
  const flow = () => agent('work', { prompt: 'Go.', tools, maxRounds: turns.length, ...agentOptions })
  const results = async () =>
    (await run.records('step'))
      .filter(({ kind }) => kind === 'tool')
      .map(({ output, error }) => (error ? `${error.code}: ${error.message}` : output))
  const finish = async ({ status, reason }) => {
    if (status !== 'completed') throw new Error(`the run is ${status}: ${reason}`)
    return results()
  }
  return {
    ...run,
    flow,
    model,
    results,
    at: (name) => path.join(run.workspace, name),
    read: (name) => fs.readFileSync(path.join(run.workspace, name), 'utf8'),
    play: async (options) => finish(await run.run(flow, { model, ...options })),

    /** Resumes as after a crash that came once the last call had started, and before its result was recorded. */
    async repeatLastCall() {
      await run.crashAfter(({ type, kind }) => type === 'start' && kind === 'tool')
      return finish(await run.resume(flow))
    },
  }
}

/** Sets variables of this process until the test ends. `undefined` unsets one. */
export function setEnv(t, variables) {
  const set = (name, value) => (value === undefined ? delete process.env[name] : (process.env[name] = value))
  for (const [name, value] of Object.entries(variables)) {
    const before = process.env[name]
    t.teardown(() => set(name, before))
    set(name, value)
  }
}

/** A folder with these shell scripts in it, ready to run. */
export function scripts(t, bodies, folder = scratch(t)) {
  for (const [name, body] of Object.entries(bodies)) {
    fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true })
    fs.writeFileSync(path.join(folder, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 })
  }
  return folder
}
