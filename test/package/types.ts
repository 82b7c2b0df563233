// Compiled in a project that has installed Stepbook. `is` fails on `any`, which is what a lost declaration becomes.
import { agent, ask, exec, mapSteps, readJournal, receive, runFlow, step, tool, z, type Envelope } from 'stepbook'
import { handOff, listTargets } from 'stepbook/remote'
import { metrics, readTable } from 'stepbook/research'
import { scriptedModel, testFlow } from 'stepbook/testkit'
import { mcp, net, repo, skill } from 'stepbook/tools'
import { z as zod3 } from 'zod/v3'

type Same<A, B> = 0 extends 1 & A ? false : [A, B] extends [B, A] ? true : false
declare function is<Wanted>(): <Given>(value: Given, ...wrong: Same<Given, Wanted> extends true ? [] : [never]) => void
declare const envelope: Envelope
declare const standard: {
  '~standard': {
    version: 1
    vendor: string
    validate(value: unknown): { value: Date }
    types?: { input: string; output: Date }
  }
}

// @ts-expect-error: the check itself must be able to fail
is<string>()(JSON.parse(''))

const double = tool({
  name: 'double',
  description: 'Doubles a number.',
  input: z.object({ n: z.number() }),
  run: ({ n }, { signal }) => {
    is<number>()(n)
    is<AbortSignal>()(signal)
    return n * 2
  },
})

async function flow({ text }: { text: string }) {
  const tools = [double, repo.read, net.fetch({ hosts: ['localhost'] }), ...(await mcp('m', { command: 'server' }))]
  is<string>()(await agent('text', { prompt: text, tools }))
  is<{ ok: boolean }>()(await agent('typed', { prompt: text, output: z.object({ ok: z.boolean() }) }))
  is<number>()(await ask('age', 'How old?', { schema: z.number() }))
  is<{ ok: boolean }>()(await agent('older', { prompt: text, output: zod3.object({ ok: zod3.boolean() }) }))
  is<Date>()(await ask('when', 'When?', { schema: standard }))
  is<number>()(await receive('score', { schema: z.number() }))
  is<string>()((await exec('list', ['ls'])).stdout)
  is<number[]>()(await mapSteps('each', [text], (item) => item.length))
  is<string>()((await skill('review')).system)
  // @ts-expect-error: there is no such option
  await step('typo', () => 1, { retry: 1 })
  return step('length', text, (text) => text.length)
}

is<number | undefined>()((await runFlow(flow, { envelope, input: { text: '' } })).output)
// @ts-expect-error: the flow takes text
await runFlow(flow, { envelope, input: { text: 1 } })
is<number>()(envelope.max_rounds)
is<number[]>()((await readJournal('run')).map(({ seq }) => seq))

is<number | undefined>()((await testFlow(flow, { model: scriptedModel([{ text: 'Hello.' }]) })).output)

is<string[]>()((await readTable('data.csv')).columns)
is<'maximize' | 'minimize'>()(metrics.auc.direction)

is<string[]>()(listTargets().map(({ host }) => host))
is<string | null>()((await handOff({ target: 'box' })).target)
