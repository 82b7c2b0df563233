// Runs the starter example and the README's main command on a real model, and counts how often each succeeds.
// Usage: npm run success-rates -- [MODEL] [RUNS] [starter|main]
import path from 'node:path'
import { readJournal } from 'stepbook'
import { CHECKOUT, cli } from '../support/cli.js'
import { startOllama, TINY, TOOL_CALLING } from '../support/live/servers.js'
import { scratch } from '../support/run.js'

const FLOWS = {
  starter: { envelope: 'flows/starter/envelope.json', isRight: (output) => output === 'There are 6 words.' },
  // It completes only once the project's tests pass.
  main: { envelope: 'envelope.json', isRight: () => true },
}

const [id = TOOL_CALLING.id, runs = 10, ...named] = process.argv.slice(2)
const model = [TINY, TOOL_CALLING].find((each) => each.id === id)
if (!model) throw new Error(`The model must be ${TINY.id} or ${TOOL_CALLING.id}.`)
const teardowns = []
const owner = { teardown: (fn) => teardowns.unshift(fn) }
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(130))

try {
  const { origin } = await startOllama(owner, model)
  for (const name of named.length > 0 ? named : Object.keys(FLOWS)) {
    const { envelope, isRight } = FLOWS[name]
    let successes = 0
    for (let number = 1; number <= Number(runs); number++) {
      const cwd = scratch(owner)
      const flags = ['--model', `ollama:${id}`, '--base-url', origin]
      await cli(['--envelope', path.join(CHECKOUT, envelope), ...flags], { cwd })
      const { status, output, reason, spend } = (await readJournal(path.join(cwd, '.stepbook/latest'))).at(-1)
      if (status === 'completed' && isRight(output) && spend.tool_calls > 0) successes++
      console.error(`${name} ${number}: ${status}, ${JSON.stringify(output ?? reason)}, ${JSON.stringify(spend)}`)
    }
    console.log(`${name}: ${successes} of ${runs} runs used a tool and gave the right result`)
  }
} finally {
  for (const teardown of teardowns) await teardown()
}
