// The commands that reach a run through its inbox, whether it is going or stopped.
import { answerQuestion, cancelRun, sendMessage, storeFor, TypedAnswer, type StoreOptions } from '../run/index.js'
import { command, splitPair, storeFlags, text } from './flags.js'
import { statusCell } from './format.js'
import { Screen } from './screen.js'
import { program, row, storeWords } from './summary.js'

const run = { type: 'string', demandOption: true, describe: 'An id, or a prefix of one' } as const

export const sendCommand = command({
  command: 'send <run> <message>',
  describe: 'Leave a message for a run to receive',
  builder: (yargs) =>
    yargs
      .positional('run', run)
      .positional('message', { type: 'string', demandOption: true, describe: 'NAME=VALUE' })
      .options({ key: text('key', 'A message whose key the run has had before is dropped'), ...storeFlags }),

  async handler({ run, message, key, dir, store }) {
    const [name, value] = splitPair(message, 'NAME=VALUE')
    const id = await (await storeFor({ dir, store })).find(run)
    await sendMessage(id, name, new TypedAnswer(value), { dir, store, key })
    await report(`Sent ${name} to run ${id}.`, id, { dir, store })
  },
})

export const answerCommand = command({
  command: 'answer <run> <answer>',
  describe: "Answer a run's question",
  builder: (yargs) =>
    yargs
      .positional('run', run)
      .positional('answer', { type: 'string', demandOption: true, describe: 'STEP=VALUE' })
      .options(storeFlags),

  async handler({ run, answer, dir, store }) {
    const [step, value] = splitPair(answer, 'STEP=VALUE')
    const id = await (await storeFor({ dir, store })).find(run)
    await answerQuestion(id, step, new TypedAnswer(value), { dir, store })
    await report(`Answered ${step} of run ${id}.`, id, { dir, store })
  },
})

export const cancelCommand = command({
  command: 'cancel <run>',
  describe: 'End a run for good, after its onStop handlers',
  builder: (yargs) => yargs.positional('run', run).options(storeFlags),

  async handler({ run, dir, store }) {
    const id = await (await storeFor({ dir, store })).find(run)
    const screen = new Screen()
    screen.captureOutput()
    const status = await cancelRun(id, { dir, store })
    if (status === 'cancelled') return screen.print([`Run ${id} `, statusCell(status)])
    process.exitCode = status === 'completed' ? 1 : 4
    screen.print(
      status === 'completed'
        ? `Run ${id} completed before it could be cancelled.`
        : `Run ${id} is still ${status}. It will be cancelled by the program that has its flow, such as a worker.`,
    )
  },
})

async function report(what: string, id: string, options: StoreOptions): Promise<void> {
  const store = await storeFor(options)
  const status = await store.statusOf(id)
  const isStopped = status !== 'running' && status !== 'completed'
  const who =
    status === 'waiting' || status === 'crashed'
      ? 'A worker continues it if it is waiting for that, or you can:'
      : 'To continue it:'
  const resume = row('resume', `${program()} resume ${id}${storeWords(store)}`)
  new Screen().print(...(isStopped ? [`${what} It is ${status}. ${who}`, resume] : [what]))
}
